//go:build !race

package compat

const cgoForSemel, raceFlag = "0", "-race=false"
