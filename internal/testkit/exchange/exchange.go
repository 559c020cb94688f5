// Package exchange plays the two sides of a key agreement against each other.
// Unlike kxtest.Agree it checks nothing, and it keeps the messages.
package exchange

import "bytes"

// A Side is a kx.Exchange, which this package may not import.
type Side interface {
	Next(in []byte) (out, secret []byte, err error)
}

// Play lets the sides take turns, the first one first, until one fails or has
// no message. It returns the messages as they were sent. If relay is not nil, it
// gets a copy of each, numbered from 0, and returns what the peer receives.
func Play[S Side](sides [2]S, relay func(i int, message []byte) []byte) (messages [][]byte, secrets [2][]byte, err error) {
	var in []byte
	for i := 0; ; i++ {
		if in, secrets[i%2], err = sides[i%2].Next(in); err != nil || len(in) == 0 {
			return messages, secrets, err
		}
		messages = append(messages, bytes.Clone(in))
		if relay != nil {
			in = relay(i, bytes.Clone(in))
		}
	}
}
