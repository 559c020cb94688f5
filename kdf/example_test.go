package kdf_test

import (
	"fmt"

	"github.com/neuralkx/neuralkx/kdf"
)

// Knowing the neural secret is no help without the key and the hybrid secret.
func Example() {
	transcript := kdf.NewTranscript()
	transcript.Add([]byte("the handshake's messages"))
	traffic := func(psk, hybrid string) kdf.Traffic {
		h := transcript.Sum()
		return kdf.NewEarly([]byte(psk)).Handshake([]byte(hybrid), h).Master([]byte("published"), h).Traffic(h)
	}
	honest := traffic("key", "hybrid secret")
	fmt.Println(honest == traffic("key", "hybrid secret"), honest == traffic("key", "guess"), honest.Client)
	// Output: true false [secret]
}
