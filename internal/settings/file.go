package settings

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileBytes is far above any file of settings or certificates.
const maxFileBytes = 4 << 20

var errEncoding = errors.New("it is not UTF-8 text: save the file as UTF-8")

func readText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return decode(file)
}

func decode(r io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFileBytes+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxFileBytes {
		return "", fmt.Errorf("it is larger than %d MiB", maxFileBytes>>20)
	}
	data, _, err = transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), data)
	if err != nil || slices.Contains(data, 0) {
		return "", errEncoding
	}
	return string(data), nil
}

// ReadFile is Read for the file at path.
func ReadFile(path string, dialect Dialect) ([]Entry, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Read(file, path, dialect)
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Read returns the entries of a properties file, which errors call name. Of two with one key, the last is kept.
func Read(r io.Reader, name string, dialect Dialect) ([]Entry, error) {
	text, err := decode(r)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	var entries []Entry
	index := map[string]int{}
	lines := strings.Split(lineEnds.Replace(text), "\n")
	for i := 0; i < len(lines); i++ {
		line := strings.TrimSpace(lines[i])
		if line == "" || line[0] == '#' || line[0] == '!' && dialect == Java {
			continue
		}
		e := Entry{Where: fmt.Sprintf("%s:%d", name, i+1)}
		if dialect == Java {
			line, i = joinContinued(lines, i)
			e.Key, e.Value, err = splitJava(line)
		} else {
			e.Key, e.Value, err = splitPlain(line)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", e.Where, err)
		}
		if at, seen := index[e.Key]; seen {
			entries[at] = e
		} else {
			index[e.Key], entries = len(entries), append(entries, e)
		}
	}
	return entries, nil
}

func splitPlain(line string) (key, value string, err error) {
	key, value, found := strings.Cut(line, "=")
	if !found {
		return "", "", errors.New("the line is not key=value; continued lines, ! comments and other separators need the Java dialect")
	}
	return strings.TrimSpace(key), strings.TrimSpace(value), nil
}

// joinContinued returns the entry that begins at lines[i], and the index of its last line.
// The library could join them, but it does not say on which line an entry was.
func joinContinued(lines []string, i int) (string, int) {
	var joined strings.Builder
	for ; ; i++ {
		line := strings.TrimSpace(lines[i])
		continued := (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1
		if continued {
			line = line[:len(line)-1]
		}
		if joined.WriteString(line); !continued || i == len(lines)-1 {
			return joined.String(), i
		}
	}
}

func splitJava(line string) (key, value string, err error) {
	if line = strings.TrimSpace(line); line == "" || strings.ContainsAny(line[:1], "=:#!") {
		return "", "", errors.New("the line has no key")
	}
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	parsed, err := loader.LoadBytes([]byte(line + "\n"))
	if err != nil || parsed.Len() != 1 {
		return "", "", errors.New(`the line has a bad escape: write a backslash as \\, and \u with four hex digits`)
	}
	key = parsed.Keys()[0]
	value, _ = parsed.Get(key)
	if strings.ContainsRune(value, utf8.RuneError) {
		return "", "", errors.New(`the value has a damaged character or a \u surrogate: write the character itself, in UTF-8`)
	}
	return key, strings.TrimSpace(value), nil
}
