package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// printable escapes, as Go does, whatever a terminal could take for a command or that would not show.
func printable(s string) string {
	return escape(s, func(r string) string {
		quoted := strconv.QuoteToASCII(r)
		return quoted[1 : len(quoted)-1]
	})
}

func escape(s string, escaped func(oneRune string) string) string {
	var out strings.Builder
	from := 0
	for i := 0; i < len(s); {
		r, size := utf8.DecodeRuneInString(s[i:])
		if !unicode.IsGraphic(r) || r == utf8.RuneError && size == 1 {
			out.WriteString(s[from:i])
			out.WriteString(escaped(s[i : i+size]))
			from = i + size
		}
		i += size
	}
	if from == 0 {
		return s
	}
	return out.String() + s[from:]
}

// writeJSON writes one line. It also escapes what JSON allows but a terminal obeys, such as U+009B.
func writeJSON[T any](w io.Writer, value T) error {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := fmt.Fprintln(w, escape(strings.TrimSuffix(line.String(), "\n"), func(r string) (escaped string) {
		for _, unit := range utf16.Encode([]rune(r)) {
			escaped += fmt.Sprintf(`\u%04x`, unit)
		}
		return escaped
	}))
	return err
}

// show prints items as a JSON array, or as a table under the comma-separated headings.
func show[T any](a *app, items []T, headings string, row func(T) []string) error {
	if a.json {
		return writeJSON(a.out, append([]T{}, items...))
	}
	table := tabwriter.NewWriter(a.out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, strings.ReplaceAll(headings, ",", "\t"))
	for _, item := range items {
		cells := row(item)
		for i, cell := range cells {
			cells[i] = cmp.Or(printable(cell), "-")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// note tells the user something that is no part of the result.
func (a *app) note(text string) { fmt.Fprintln(a.log, printable(text)) }

// number is a cell for a value that Kafka makes negative when there is none.
func number[T ~int | ~int16 | ~int32 | ~int64](n T) string {
	if n < 0 {
		return ""
	}
	return strconv.FormatInt(int64(n), 10)
}

func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Format(time.RFC3339)
}

func age(since time.Time) string {
	if since.IsZero() {
		return ""
	}
	return max(time.Since(since), 0).Round(time.Second).String()
}
