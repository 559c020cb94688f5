// Command vectors writes the test vectors in v2, which README.md describes.
package main

//go:generate go run .

import (
	"encoding/json"
	"log"
	"os"
	"path/filepath"
)

const folder = "v2"

func main() {
	for name, content := range generate() {
		if err := os.WriteFile(filepath.Join(folder, name), content, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

func encode(v any) []byte { return append(must(json.MarshalIndent(v, "", " ")), '\n') }

// generate returns the files by name.
func generate() map[string][]byte {
	return map[string][]byte{
		"handshakes.json": encode(handshakeVectors()),
		"streams.json":    encode(streamVectors()),
		"failures.json":   encode(failureVectors()),
	}
}

// must stops the program at an error: all its input is fixed.
func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
