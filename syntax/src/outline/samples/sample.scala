package shop.billing

import shop.needle

/** A card. */
@deprecated
case class Card(number: String) extends Payable {
  val masked: String = s"needle ${needle()}"

  def charge(amount: Int): Boolean = {
    val local = needle() // needle
    local > amount
  }
}

trait Gateway {
  type Reply
  def send(card: Card): Reply
}

enum State {
  case Open, Paid
}

object Registry {
  def needle() = 1
}
