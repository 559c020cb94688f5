package main

import (
	"bytes"
	"slices"
	"strings"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/spec/refpeer"
)

func keyVectors() []keyVector {
	valid := func(name string, psk []byte) keyVector {
		key := must(authseed.NewKey(psk))
		id := key.ID()
		return keyVector{Name: name, Text: key.Encode(), PSK: psk, KeyID: id[:]}
	}
	invalid := func(name, text string) keyVector { return keyVector{Name: name, Text: text, Failure: "invalid_key"} }

	key := valid("the key of the other files", seededKey("psk"))
	upper, text := key, key.Text
	upper.Name, upper.Text = "upper case", strings.ToUpper(text)
	change := func(i int) string {
		if text[i] == 'a' {
			return text[:i] + "b" + text[i+1:]
		}
		return text[:i] + "a" + text[i+1:]
	}
	return []keyVector{
		key,
		upper,
		valid("one bit", append(make([]byte, 31), 1)),
		valid("all bits", bytes.Repeat([]byte{0xff}, 32)),
		invalid("all zero", refpeer.Key{}.Text()),
		invalid("a wrong digit in the key", change(10)),
		invalid("a wrong digit in the checksum", change(len(text)-1)),
		invalid("a digit outside the alphabet", text[:20]+"0"+text[21:]),
		invalid("a digit too few", text[:len(text)-1]),
		invalid("a digit too many", text+"a"),
		invalid("another version", "nkxsecret2"+text[10:]),
	}
}

// ticketVectors presents the ticket of a full handshake to several servers.
func ticketVectors(from handshakeVector) (vectors []ticketVector) {
	got := from.trace()
	flip := func(i int) func(*ticketVector) { return func(v *ticketVector) { v.Ticket[i] ^= 1 } }
	for _, c := range []struct {
		name    string
		change  func(*ticketVector)
		resumes bool
	}{
		{"new", func(*ticketVector) {}, true},
		{"its last second", func(v *ticketVector) { v.Now += day - 1 }, true},
		{"expired", func(v *ticketVector) { v.Now += day }, false},
		{"another ticket key", func(v *ticketVector) { v.TicketKey = seededKey("other") }, false},
		{"another pre-shared key", func(v *ticketVector) { v.PSK = seededKey("other") }, false},
		{"another server name", func(v *ticketVector) { v.ServerName = "web" }, false},
		{"another agreement", func(v *ticketVector) { v.Agreement = kem }, false},
		{"another format", flip(0), false},
		{"an altered nonce", flip(1), false},
		{"an altered expiry", flip(25), false},
		{"an altered tag", flip(80), false},
		{"a byte too few", func(v *ticketVector) { v.Ticket = v.Ticket[:80] }, false},
		{"a byte too many", func(v *ticketVector) { v.Ticket = append(v.Ticket, 0) }, false},
	} {
		s := from.Server
		v := ticketVector{
			Name: c.name, TicketKey: s.TicketKey, PSK: s.PSK, ServerName: s.ServerName, Agreement: from.Agreement,
			Now: s.Now, Ticket: slices.Clone(got.Ticket), Resumes: c.resumes,
		}
		if c.change(&v); c.resumes {
			v.Expiry, v.Secret = s.Now+day, got.Secret
		}
		vectors = append(vectors, v)
	}
	return vectors
}
