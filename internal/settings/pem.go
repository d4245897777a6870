package settings

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/youmark/pkcs8"
)

// A source is PEM text, inline or in a file.
type source struct{ path, pem string }

// Continued lines lose their line breaks, and package pem wants those around the markers.
var pemMarker = regexp.MustCompile(`\s*-----(BEGIN|END) [A-Z0-9 ]+-----\s*`)

func (s source) read() ([]byte, error) {
	if s.path != "" && s.pem != "" {
		return nil, errors.New("is given both as a file and inline: keep one")
	}
	text := strings.ReplaceAll(s.pem, `\n`, "\n")
	if s.path != "" {
		var err error
		if text, err = readText(s.path); err != nil {
			return nil, pathError(s.path, err)
		}
	}
	return []byte(pemMarker.ReplaceAllStringFunc(text, func(marker string) string { return "\n" + strings.TrimSpace(marker) + "\n" })), nil
}

// pathError leaves out a path that may be a key, pasted in the wrong place.
func pathError(path string, err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	if len(path) > 150 || strings.Contains(path, "-----") || strings.Contains(path, "=") {
		return fmt.Errorf("must be the path of a PEM file: %w", err)
	}
	return fmt.Errorf("cannot read %q as PEM: %w", path, err)
}

// pool returns the certificates, or nil for the system's.
func (s source) pool() (*x509.CertPool, error) {
	if s.path == "probe" {
		s.path = ""
	}
	if s == (source{}) {
		return nil, nil
	}
	sources := []source{s}
	files, err := os.ReadDir(s.path)
	directory := err == nil
	if directory {
		sources = nil
		for _, file := range files {
			sources = append(sources, source{path: filepath.Join(s.path, file.Name())})
		}
		sources = append(sources, source{pem: s.pem})
	}
	pool, found := x509.NewCertPool(), false
	for _, s := range sources {
		text, err := s.read()
		if err != nil && !directory {
			return nil, err
		}
		found = pool.AppendCertsFromPEM(text) || found
	}
	if !found {
		return nil, errors.New("holds no certificate in PEM form")
	}
	return pool, nil
}

var errPassword = errors.New("the key cannot be decrypted: check ssl.key.password, or rewrite it with `openssl pkcs8 -topk8 -v2 aes256`")

// privateKey returns the first key, decrypted.
func (s source) privateKey(password string) ([]byte, error) {
	text, err := s.read()
	if err != nil {
		return nil, err
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		switch {
		case block.Type == "ENCRYPTED PRIVATE KEY":
			block.Bytes, err = decryptPKCS8(block.Bytes, password)
		case x509.IsEncryptedPEMBlock(block): //nolint:staticcheck // deprecated for new keys, but librdkafka reads them
			block.Bytes, err = x509.DecryptPEMBlock(block, []byte(password)) //nolint:staticcheck // as above
		case !strings.HasSuffix(block.Type, "PRIVATE KEY"):
			continue
		}
		if err != nil {
			return nil, errPassword
		}
		return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: block.Bytes}), nil
	}
	return nil, errors.New("holds no private key in PEM form")
}

func decryptPKCS8(der []byte, password string) (plain []byte, err error) {
	defer func() {
		if recover() != nil { // the library panics on a key that was cut short
			err = errPassword
		}
	}()
	key, err := pkcs8.ParsePKCS8PrivateKey(der, []byte(password))
	if err != nil {
		return nil, err
	}
	return x509.MarshalPKCS8PrivateKey(key)
}
