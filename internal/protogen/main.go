// Command protogen writes package protocol's messages from the JSON schemas in a kafka-clients jar:
//
//	go run ./internal/protogen -jar kafka-clients-4.4.0.jar -out protocol
//
// To add a message or a version, edit apis.go and run it again.
package main

import (
	"archive/zip"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"strings"
)

func main() {
	jar := flag.String("jar", "", "`path` of a kafka-clients jar")
	out := flag.String("out", "protocol", "`directory` to write to")
	flag.Parse()
	log.SetFlags(0)
	if err := run(*jar, *out); err != nil {
		log.Fatal("protogen: ", err)
	}
}

func run(jar, out string) error {
	if jar == "" {
		return errors.New("-jar is required: the path of a kafka-clients jar")
	}
	archive, err := zip.OpenReader(jar)
	if err != nil {
		return fmt.Errorf("opening %s: %w", jar, err)
	}
	files, err := generate(archive)
	if err = errors.Join(err, archive.Close()); err != nil {
		return err
	}
	for name, f := range files {
		src, err := f.source()
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if err := os.WriteFile(filepath.Join(out, "gen_"+strings.ToLower(name)+".go"), src, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// generate returns one file for each API, one for the embedded messages, and one for the table of keys.
func generate(jar fs.FS) (map[string]*file, error) {
	files := map[string]*file{"keys": {}, "consumerprotocol": {}}
	var requests []*message
	for _, a := range apis {
		request, err := load(jar, a, "Request")
		if err != nil {
			return nil, err
		}
		response, err := load(jar, a, "Response")
		if err != nil {
			return nil, err
		}
		f := &file{}
		f.request(request)
		f.response(response)
		files[a.name] = f
		requests = append(requests, request)
	}
	for _, a := range embedded {
		m, err := load(jar, a, "")
		if err != nil {
			return nil, err
		}
		files["consumerprotocol"].embedded(m)
	}
	files["keys"].keys(requests)
	return files, nil
}
