// Package payment is the data that the examples work on.
package payment

import (
	"encoding/json"
	"fmt"

	"github.com/semel/semel"
)

// The examples' topics.
const (
	Topic     = "payments"
	EuroTopic = "payments-eur"
)

// Payment is a record's value, in JSON. The record's key is the account.
type Payment struct {
	ID       int    `json:"id"`
	Account  string `json:"account"`
	Cents    int64  `json:"cents"`
	Currency string `json:"currency"`
}

// euroCentsPerHundred holds made-up exchange rates.
var euroCentsPerHundred = map[string]int64{"EUR": 100, "USD": 92, "GBP": 117, "CHF": 104}

// Sample makes up the payment with a given ID, the same one every time.
func Sample(id int) Payment {
	currencies := [...]string{"USD", "GBP", "CHF"}
	return Payment{ID: id, Account: fmt.Sprint("account-", id%20), Cents: int64(100 + id*37%9900), Currency: currencies[id%3]}
}

// Parse reads the payment in a record.
func Parse(r semel.Record) (Payment, error) {
	var p Payment
	if err := json.Unmarshal(r.Value, &p); err != nil {
		return p, fmt.Errorf("not a payment: %w", err)
	}
	return p, nil
}

// Message returns p as a message for topic.
func (p Payment) Message(topic string) semel.Message {
	value, _ := json.Marshal(p) // numbers and strings cannot fail
	return semel.Message{Topic: topic, Key: []byte(p.Account), Value: value}
}

// InEuros returns the same payment in euros.
func (p Payment) InEuros() (Payment, error) {
	rate, ok := euroCentsPerHundred[p.Currency]
	if !ok {
		return p, fmt.Errorf("payment %d: no exchange rate for %q", p.ID, p.Currency)
	}
	p.Cents, p.Currency = p.Cents*rate/100, "EUR"
	return p, nil
}

// Convert turns a record of Topic into its message for EuroTopic.
func Convert(r semel.Record) (semel.Message, error) {
	p, err := Parse(r)
	if err == nil {
		p, err = p.InEuros()
	}
	return p.Message(EuroTopic), err
}

// Tally adds up payments in euros. Its zero value is empty.
type Tally struct {
	Count, Duplicates int
	Cents             int64
	seen              map[int]bool
}

// Add counts the payment in a record.
func (t *Tally) Add(r semel.Record) error {
	p, err := Parse(r)
	if err != nil {
		return err
	}
	if t.seen == nil {
		t.seen = map[int]bool{}
	}
	if t.seen[p.ID] {
		t.Duplicates++
	}
	t.seen[p.ID] = true
	t.Count++
	t.Cents += p.Cents
	return nil
}

func (t Tally) String() string {
	return fmt.Sprintf("%d payments, %d duplicates, EUR %.2f", t.Count, t.Duplicates, float64(t.Cents)/100)
}
