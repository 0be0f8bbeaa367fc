package shop.billing;

import shop.needle;

/** A card. */
@Entity
public class Card implements Payable {
    private String number = "needle", holder;

    public Card(String number) {}

    @Override
    @SuppressWarnings({
        "unchecked"
    })
    public boolean needle(int amount) throws Declined {
        int local = needle(1); // needle
        return local > amount;
    }

    enum State { OPEN, PAID }
}

interface Gateway {
    int LIMIT = 10;
    void send(Card card);
}

record Receipt(int amount) {}
