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

// take moves the next message of the record in hand to the transcript, if it
// is whole and of type t. A body is never empty, so nil means there is none.
func (m *Machine) take(t messageType) (body []byte) {
	if len(m.inbox) < record.HeaderBytes {
		return nil
	}
	got, n := record.ParseHeader(m.inbox)
	end := record.HeaderBytes + n
	if got != t || n == 0 || end > len(m.inbox) {
		return nil
	}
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

// checkConsumed fails unless every message of the record in hand was taken.
func (m *Machine) checkConsumed() error {
	if len(m.inbox) != 0 {
		return malformed("record: a message is out of place")
	}
	return nil
}
