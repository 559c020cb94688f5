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

// take moves the next message of the record in hand to the transcript, if it
// is of type t. A body is never empty, so nil means that there is none.
func (m *Machine) take(t messageType) (body []byte) {
	if len(m.inbox) == 0 || messageType(m.inbox[0]) != t {
		return nil
	}
	_, n := record.ParseHeader(m.inbox)
	end := record.HeaderBytes + n
	m.transcript.Add(m.inbox[:end])
	body, m.inbox = m.inbox[record.HeaderBytes:end:end], m.inbox[end:]
	return body
}

// send adds a message to the record in the making, and to the transcript.
func (m *Machine) send(t messageType, body []byte) {
	start := len(m.outbox)
	m.outbox = append(record.AppendHeader(m.outbox, t, len(body)), body...)
	m.transcript.Add(m.outbox[start:])
}
