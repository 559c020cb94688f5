package authseed_test

import (
	"errors"
	"fmt"
	"log"
	"strings"

	"github.com/neuralkx/neuralkx/authseed"
)

func ExampleReadKeys() {
	key := authseed.Generate()
	file := "# office link\n" + key.Encode() + "\n"

	keys, err := authseed.ReadKeys(strings.NewReader(file))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(keys), keys[0] == key)
	// Output: 1 true
}

func ExampleParseKey() {
	_, err := authseed.ParseKey("0123456789abcdef")
	fmt.Println(err)
	// Output: authseed: invalid key: it has 8 bytes, not 32; make a key with `nkx keygen` or `openssl rand -hex 32`
}

func ExampleKeyring() {
	ring := authseed.NewKeyring() // for conn.Config.Keyring
	ann, bob := authseed.Generate(), authseed.Generate()
	if err := errors.Join(ring.Add("ann", ann), ring.Add("bob", bob)); err != nil {
		log.Fatal(err)
	}

	ring.Remove(ann.ID()) // cuts Ann's connections
	for _, entry := range ring.List() {
		fmt.Println(entry.Name)
	}
	// Output: bob
}
