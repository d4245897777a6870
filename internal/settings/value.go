package settings

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A value stores a key's text in its place. Its errors never quote the text: on a line
// that was joined to the next by mistake, any value may hold a password.
type value struct {
	accepts string
	set     func(string) error
}

const (
	maxInt = math.MaxInt32
	day    = 86_400_000
	// Never stands for a limit that is turned off.
	Never = 50 * 365 * 24 * time.Hour
)

func text(to *string) value {
	return value{"text", func(v string) error {
		*to = v
		return nil
	}}
}

func boolean(to *bool) value {
	return value{"true or false", func(v string) error {
		switch strings.ToLower(strings.TrimSpace(v)) {
		case "true", "t", "1":
			*to = true
		case "false", "f", "0":
			*to = false
		default:
			return errors.New("must be true or false")
		}
		return nil
	}}
}

func number(to *int, least, most int) value {
	accepts := fmt.Sprintf("%d to %d", least, most)
	return value{accepts, func(v string) error {
		n, err := strconv.Atoi(strings.TrimSpace(v))
		if err != nil || n < least || n > most {
			return fmt.Errorf("must be a whole number from %s, with no unit", accepts)
		}
		*to = n
		return nil
	}}
}

// scaled is a number that is stored by way of store.
func scaled(least, most int, store func(int)) value {
	var n int
	return number(&n, least, most).then(func() { store(n) })
}

func (v value) then(after func()) value {
	return value{v.accepts, func(text string) error {
		err := v.set(text)
		if err == nil {
			after()
		}
		return err
	}}
}

func kilobytes(to *int, most int) value {
	return scaled(1, most, func(n int) { *to = min(n, math.MaxInt>>11) << 10 })
}

// millis stores 0 as 1 ms, since a zero duration would ask for semel's default.
func millis(to *time.Duration, least, most int) value {
	return scaled(least, most, func(n int) { *to = time.Duration(max(n, 1)) * time.Millisecond })
}

func millisOrNever(to *time.Duration, least, most int) value {
	return scaled(least, most, func(n int) {
		if *to = time.Duration(n) * time.Millisecond; n <= 0 {
			*to = Never
		}
	})
}

// longest lets several keys share a duration.
func longest(to *time.Duration, least, most int) value {
	var d time.Duration
	return millis(&d, least, most).then(func() { *to = max(*to, d) })
}

func fractionalMillis(to *time.Duration, most float64) value {
	accepts := fmt.Sprintf("0 to %.0f", most)
	return value{accepts, func(v string) error {
		n, err := strconv.ParseFloat(strings.TrimSpace(v), 64)
		if err != nil || !(n >= 0 && n <= most) {
			return fmt.Errorf("must be a number from %s, with no unit", accepts)
		}
		*to = time.Duration(n * float64(time.Millisecond))
		return nil
	}}
}

// choice stores one of the words, in the spelling given here.
func choice(to *string, words ...string) value {
	accepts := strings.Join(words, ", ")
	return value{accepts, func(v string) error {
		i := slices.IndexFunc(words, func(word string) bool { return strings.EqualFold(word, strings.TrimSpace(v)) })
		if i < 0 {
			return fmt.Errorf("must be one of: %s", accepts)
		}
		*to = words[i]
		return nil
	}}
}

// only accepts the words, which ask for what semel does anyway.
func only(words ...string) value {
	return value{strings.Join(words, ", "), func(v string) error { return choice(new(string), words...).set(v) }}
}

func list(v string) []string {
	return strings.FieldsFunc(v, func(r rune) bool { return r == ',' || r == ' ' || r == '\t' })
}
