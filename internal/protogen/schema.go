package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// A span is an inclusive range of versions. The zero span is empty.
type span struct {
	min, max int
	some     bool
}

func (s *span) UnmarshalText(text []byte) error {
	if string(text) == "none" {
		return nil
	}
	low, high, _ := strings.Cut(strings.Replace(string(text), "+", "-"+strconv.Itoa(math.MaxInt16), 1), "-")
	var err error
	if s.min, err = strconv.Atoi(low); err == nil {
		s.max, err = strconv.Atoi(cmp.Or(high, low))
	}
	s.some = true
	return err
}

func (s span) and(t span) span {
	low, high := max(s.min, t.min), min(s.max, t.max)
	if !s.some || !t.some || low > high {
		return span{}
	}
	return span{low, high, true}
}

// condition is the Go test for a version of outer to be in s, or "" if all are.
func (s span) condition(outer span) string {
	var tests []string
	if s.min > outer.min {
		tests = append(tests, fmt.Sprintf("v >= %d", s.min))
	}
	if s.max < outer.max {
		tests = append(tests, fmt.Sprintf("v <= %d", s.max))
	}
	return strings.Join(tests, " && ")
}

// A literal is a default value, which schemas write with or without quotes.
type literal string

func (l *literal) UnmarshalJSON(text []byte) error {
	*l = literal(strings.ToLower(strings.Trim(string(text), `"`)))
	return nil
}

type field struct {
	Name, Type                 string
	Versions, NullableVersions span
	Default                    literal
	Tag                        *int
	Fields                     []field

	omitted bool
	target  *structure // if the type is a struct, or an array of them
}

// A structure is one Go struct, holding only the fields of the versions that semel speaks.
type structure struct {
	name     string
	versions span
	fields   []field
}

type message struct {
	Name                            string
	APIKey                          int
	ValidVersions, FlexibleVersions span
	LatestVersionUnstable           bool
	Fields, CommonStructs           []field

	api     api
	structs []*structure // the message itself comes first
}

var comment = regexp.MustCompile(`(?m)^\s*//.*$`)

func load(jar fs.FS, a api, suffix string) (*message, error) {
	text, err := fs.ReadFile(jar, "common/message/"+a.name+suffix+".json")
	if err != nil {
		return nil, fmt.Errorf("not a kafka-clients jar, or too old: %w", err)
	}
	m := &message{api: a}
	if err := json.Unmarshal(comment.ReplaceAll(text, nil), m); err != nil {
		return nil, fmt.Errorf("%s%s: %w", a.name, suffix, err)
	}
	stable, spoken := m.ValidVersions, span{a.min, a.max, true}
	if m.LatestVersionUnstable {
		stable.max--
	}
	if spoken.and(stable) != spoken {
		return nil, fmt.Errorf("%s: versions %d to %d are wanted, but %d to %d are stable", m.Name, a.min, a.max, stable.min, stable.max)
	}
	m.resolve(m.Name, m.Fields, spoken)
	for _, s := range m.structs {
		for _, f := range s.fields {
			if tagged := f.Tag != nil; tagged && suffix != "Response" || f.omitted && suffix == "Response" {
				return nil, fmt.Errorf("%s.%s: a request's tagged fields must be omitted, and a response's untagged ones cannot be", m.Name, f.Name)
			}
		}
	}
	return m, nil
}

// resolve adds the named struct, and all that it refers to, to m.structs.
func (m *message) resolve(name string, fields []field, versions span) *structure {
	s := &structure{name: goName(m.Name + strings.TrimPrefix(name, m.Name)), versions: versions}
	m.structs = append(m.structs, s)
	for _, f := range fields {
		value, omit := omitted[m.Name+"."+f.Name]
		f.omitted, f.Default = omit, cmp.Or(literal(value), f.Default)
		f.Versions = f.Versions.and(versions)
		if !f.Versions.some || omit && f.Tag != nil {
			continue
		}
		element := strings.TrimPrefix(f.Type, "[]")
		for _, common := range m.CommonStructs {
			if common.Name == element {
				f.Fields = common.Fields
			}
		}
		if f.Fields != nil {
			f.target = m.resolve(element, f.Fields, f.Versions)
		}
		if f.Name = goName(f.Name); f.Name == "Key" { // a request's method has that name
			f.Name = "CoordinatorKey"
		}
		s.fields = append(s.fields, f)
	}
	return s
}

var initialism = regexp.MustCompile(`(Id|Api|Sasl)(s?(?:[A-Z]|$))`)

func goName(name string) string {
	name = strings.ToUpper(name[:1]) + name[1:]
	for {
		at := initialism.FindStringSubmatchIndex(name)
		if at == nil {
			return name
		}
		name = name[:at[2]] + strings.ToUpper(name[at[2]:at[3]]) + name[at[3]:]
	}
}
