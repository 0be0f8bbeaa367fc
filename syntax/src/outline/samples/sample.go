package billing

import "shop/needle"

const (
	// Limit caps a charge.
	Limit = 10
	Low, High = 1, 2
)

var registry = map[string]int{"needle": 1}

// Card is a card.
type Card[T any] struct {
	Number string // needle
	Expiry int
}

type Gateway interface {
	Send(card Card[int]) error
}

// Charge charges.
func (c *Card[T]) Charge(amount int) (bool, error) {
	var local = needle()
	return local > amount, nil
}

func needle() int { return 1 }
