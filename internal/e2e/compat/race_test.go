//go:build race

package compat

// The race detector needs cgo.
const cgoForSemel, raceFlag = "1", "-race"
