package handshake

import "github.com/neuralkx/neuralkx/internal/record"

// A messageType begins a message inside a handshake record. Messages have the
// header of a frame, and come in this order, each at most once in a record.
type messageType = record.Type

const (
	msgChoice    messageType = 1 + iota // the agreement's name
	msgAgreement                        // one message of the agreement
	msgTicket
	msgFinished
	msgAlert // the agreement failed; alone in its record
)

const (
	maxTicketBytes = 1024

	// maxFramingBytes bounds what a record holds besides an agreement's message.
	maxFramingBytes = 2048
)

// wellFormed reports whether a record is whole messages in their order. Which
// of them may come now is for its reader to say.
func wellFormed(plaintext []byte) bool {
	var last messageType
	for len(plaintext) >= record.HeaderBytes {
		t, n := record.ParseHeader(plaintext)
		plaintext = plaintext[record.HeaderBytes:]
		if t <= last || t > msgAlert || n == 0 || n > len(plaintext) || t == msgAlert && (last != 0 || n != 1) {
			return false
		}
		last, plaintext = t, plaintext[n:]
	}
	return len(plaintext) == 0 && last != msgTicket
}

// open reads a Handshake record into the inbox. An Alert in it is an error.
func (p *party) open(frame []byte) error {
	if p.ownsFrames {
		p.plaintext = frame[HeaderBytes:]
	}
	var ok bool
	if p.plaintext, ok = p.in.Open(p.plaintext[:0], frame); !ok {
		return forged("a handshake record")
	}
	if !wellFormed(p.plaintext) {
		return malformed("record")
	}
	p.inbox = p.plaintext
	if alert := p.take(msgAlert); alert != nil {
		return readAlert(alert)
	}
	return nil
}

// take moves the next message of the inbox to the transcript, if it is of type
// t. A body is never empty, so nil means that there is none.
func (p *party) take(t messageType) (body []byte) {
	if len(p.inbox) == 0 || messageType(p.inbox[0]) != t {
		return nil
	}
	_, n := record.ParseHeader(p.inbox)
	end := HeaderBytes + n
	p.transcript.Add(p.inbox[:end])
	body, p.inbox = p.inbox[HeaderBytes:end:end], p.inbox[end:]
	return body
}

// send adds a message to the record that ends this flight, and to the transcript.
func (p *party) send(t messageType, body []byte) {
	if p.unsealed == 0 {
		p.flight = record.AppendHeader(p.flight, record.Handshake, 0) // seal writes the length
		p.unsealed = HeaderBytes
	}
	start := len(p.flight)
	p.flight = append(record.AppendHeader(p.flight, t, len(body)), body...)
	p.transcript.Add(p.flight[start:])
	p.unsealed += len(p.flight) - start
}

// dropMessages takes back what send has added to this flight.
func (p *party) dropMessages() {
	p.flight, p.unsealed = p.flight[:len(p.flight)-p.unsealed], 0
}

// seal encrypts those messages where they are.
func (p *party) seal() {
	if start := len(p.flight) - p.unsealed; p.unsealed > 0 {
		p.flight, p.unsealed = p.out.Seal(p.flight[:start], record.Handshake, p.flight[start+HeaderBytes:]), 0
	}
}
