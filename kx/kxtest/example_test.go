package kxtest_test

import (
	"crypto/rand"
	"fmt"
	"log"

	"github.com/cloudflare/circl/kem/mlkem/mlkem1024"

	"github.com/neuralkx/neuralkx/kx"
	"github.com/neuralkx/neuralkx/kx/kxtest"
)

func ExampleAgree() {
	r, err := kxtest.Agree(kx.FromKEM(mlkem1024.Scheme()), [32]byte{}, rand.Reader)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(r.Messages, "messages,", r.Bytes, "bytes")
	// Output: 2 messages, 3136 bytes
}
