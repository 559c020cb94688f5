// Command vectors writes the test vectors in v1, which README.md describes.
package main

//go:generate go run .

import (
	"encoding/json"
	"log"
	"os"
	"path/filepath"
)

const folder = "v1"

func main() {
	for name, content := range generate() {
		if err := os.WriteFile(filepath.Join(folder, name), content, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

// generate returns the files by name.
func generate() map[string][]byte {
	encode := func(v any) []byte { return append(must(json.MarshalIndent(v, "", " ")), '\n') }
	handshakes := handshakeVectors()
	return map[string][]byte{
		"keys.json":       encode(keyVectors()),
		"tickets.json":    encode(ticketVectors(handshakes[0])),
		"handshakes.json": encode(handshakes),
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
