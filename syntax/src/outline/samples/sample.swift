import needle

/// A card.
@MainActor
public final class Card: Payable {
    let number: String = "needle \(needle())"

    init(number: String) {
        let local = needle() // needle
    }

    deinit {}

    func charge(amount: Int) -> Bool {
        return true
    }
}

struct Point {
    var x: Int
}

enum State {
    case open, paid
}

protocol Gateway {
    associatedtype Reply
    var name: String { get }
    func send(card: Card)
}

extension Card {
    func refund() {}
}

typealias Cards = [Card]

func needle() -> Int { 1 }
