package main

import (
	"cmp"
	"fmt"
	"strings"
)

func (f field) isArray() bool { return strings.HasPrefix(f.Type, "[]") }

// element is the schema's type of the field, or of its elements. It is also the name of the
// reader's and the writer's method for that type.
func (f field) element() string { return strings.TrimPrefix(f.Type, "[]") }

func (f field) isError() bool { return strings.HasSuffix(f.Name, "ErrorCode") }

func (f field) isNullable() bool { return f.NullableVersions.and(f.Versions).some }

func (f field) goType() string {
	name := f.element()
	switch {
	case f.target != nil:
		name = f.target.name
	case f.isError():
		name = "Error"
	case name == "uuid":
		name = "UUID"
	case name == "bytes", name == "records":
		name = "[]byte"
	}
	switch {
	case f.isArray():
		return "[]" + name
	case f.target != nil && f.isNullable():
		return "*" + name
	}
	return name
}

// absent is the field's value when it is not on the wire, or "" if that is Go's zero value.
func (f field) absent() string {
	if f.target != nil && !f.isArray() && !f.isNullable() {
		var values []string
		for _, inner := range f.target.fields {
			if value := inner.absent(); value != "" {
				values = append(values, inner.Name+": "+value)
			}
		}
		return f.target.name + "{" + strings.Join(values, ", ") + "}"
	}
	switch f.Default {
	case "null", "0", "false":
		return ""
	}
	return string(f.Default)
}

// read is the statement that decodes the field from r.
func (f field) read() string {
	var value string
	switch {
	case f.isArray() && f.target != nil:
		value = fmt.Sprintf("readArray(r, v, (*%s).decode)", f.target.name)
	case f.isArray():
		value = fmt.Sprintf("readValues(r, r.%s)", f.element())
	case f.target != nil && f.isNullable():
		value = fmt.Sprintf("readNullable(r, v, (*%s).decode)", f.target.name)
	case f.target != nil:
		return fmt.Sprintf("m.%s.decode(r, v)", f.Name)
	case f.isError():
		value = "Error(r.int16())"
	case f.Type == "records":
		value = "r.bytes()"
	default:
		value = "r." + f.Type + "()"
	}
	return fmt.Sprintf("m.%s = %s", f.Name, value)
}

// write is the statements that encode the field to w.
func (f field) write() string {
	value := "m." + f.Name
	if f.omitted {
		value = cmp.Or(f.absent(), map[string]string{"string": `""`, "bool": "false"}[f.Type], "0")
	}
	code := fmt.Sprintf("w.%s(%s)", f.Type, value)
	if f.isArray() {
		each := fmt.Sprintf("w.%s(%s[i])", f.element(), value)
		if f.target != nil {
			each = value + "[i].encode(w, v)"
		}
		code = fmt.Sprintf("w.length(len(%s))\nfor i := range %[1]s {\n%s\n}", value, each)
	}
	if !f.isNullable() {
		return code
	}
	isNull, null := value+" == nil", "w.length(-1)"
	if f.Type == "string" {
		isNull, null = value+` == ""`, "w.stringLength(-1)"
	}
	if when := f.NullableVersions.condition(f.Versions); when != "" {
		isNull += " && " + when
	} else if f.Type == "string" {
		return fmt.Sprintf("w.nullableString(%s)", value)
	}
	return fmt.Sprintf("if %s {\n%s\n} else {\n%s\n}", isNull, null, code)
}
