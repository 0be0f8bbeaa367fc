package shop.billing

import shop.needle

/** A card. */
@Serializable
data class Card(val number: String, expiry: Int) {
    val masked: String = "needle ${needle()}"

    constructor() : this("", 0)

    fun charge(amount: Int): Boolean {
        val local = needle() // needle
        return local > amount
    }

    companion object {
        const val LIMIT = 10
    }
}

interface Gateway {
    fun send(card: Card)
}

enum class State { OPEN, PAID }

object Registry

typealias Cards = List<Card>

fun String.needle() = 1
