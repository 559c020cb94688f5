package authseed_test

import (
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
