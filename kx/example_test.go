package kx_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"log"

	"github.com/neuralkx/neuralkx/kx"
)

func ExampleParse() {
	a, err := kx.Parse("TPM: n=1000, rule=hebb")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(a.Name())
	// Output: vvtpm:k=3,n=1000,l=10,lanes=1,batch=512,rule=hebb
}

// Both sides of an agreement, in one process.
func ExampleExchange() {
	var seed [32]byte // common to both; a handshake derives it from the key
	rand.Read(seed[:])

	var sides [2]kx.Exchange
	var secrets [2][]byte
	var err error
	for i, role := range []kx.Role{kx.Initiator, kx.Responder} {
		if sides[i], err = kx.DefaultPPM().Start(role, seed, rand.Reader); err != nil {
			log.Fatal(err)
		}
	}
	var message []byte
	for i := 0; secrets[0] == nil || secrets[1] == nil; i = 1 - i {
		if message, secrets[i], err = sides[i].Next(message); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(len(secrets[0]), bytes.Equal(secrets[0], secrets[1]))
	// Output: 32 true
}
