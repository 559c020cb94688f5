package kx

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
)

// A learner is a neural machine, as mutual learning sees it. Calls alternate
// between appendOutputs and learn.
type learner interface {
	// batchBytes is the size of the outputs of the batch in hand: the one
	// awaiting learn, or else the next.
	batchBytes() int
	// appendOutputs evaluates the next batch of inputs.
	appendOutputs(dst []byte) []byte
	// learn ends the round, given the peer's outputs. It reports whether the
	// states are now worth comparing, and must decide that from the outputs
	// alone, so that both sides decide alike.
	learn(peer []byte) (compare bool, err error)
	// appendState encodes the state; synchronised machines give equal bytes.
	appendState(dst []byte) []byte
	// release is the last call. The learner may then serve another run.
	release()
}

// The first byte of a message.
const (
	kindLearn = 0 // answer (not in the first message), next batch, tag (if due)
	kindDone  = 1 // confirmation
)

// The first byte of the HMAC's input, which says what the result is for.
const (
	useTag    = 0 // the first half is the tag, the second its confirmation
	useSecret = 1
)

const (
	tagBytes = sha256.Size / 2
	macLabel = "nkx1 state "
)

// mutualMessageBytes is the largest message for batches of at most batchBytes.
func mutualMessageBytes(batchBytes int) int { return 1 + 2*batchBytes + tagBytes }

// mutual is the Exchange of both neural agreements. Message r answers batch r,
// which the peer opened, and opens batch r+1, so a round costs one message.
type mutual struct {
	machine learner // nil once over
	role    Role
	limit   int  // on messages
	next    int  // number of the next message, sent or received, from 0
	rounds  int  // learnt so far
	tagged  bool // our last message had a tag; the second half of digest confirms it
	over    bool

	mac     hash.Hash
	out     []byte            // backs each message that Next returns
	scratch []byte            // the input of mac
	digest  [sha256.Size]byte // the latest output of mac, and in the end the secret
}

func newMutual(machine learner, role Role, seed [32]byte, limits Limits) (Exchange, error) {
	if err := role.check(); err != nil {
		return nil, err
	}
	memory := make([]byte, limits.MessageBytes+len(macLabel)+len(seed))
	out, scratch := memory[:0:limits.MessageBytes], memory[limits.MessageBytes:][:0]
	key := append(append(scratch, macLabel...), seed[:]...)
	m := &mutual{
		machine: machine,
		role:    role,
		limit:   limits.Messages,
		mac:     hmac.New(sha256.New, key),
		out:     out,
	}
	clear(key)
	// An HMAC's first Reset allocates, and so may growing scratch to the size of
	// a state. Both are done now, so that no round allocates.
	m.mac.Reset()
	m.scratch = m.appendInput(scratch, useTag, role)
	return m, nil
}

func (m *mutual) Next(in []byte) (out, secret []byte, err error) {
	if m.over {
		return nil, nil, errOver
	}
	out, secret, err = m.step(in)
	if secret != nil || err != nil {
		m.end()
	}
	return out, secret, err
}

func (m *mutual) end() {
	clear(m.scratch)
	m.machine.release()
	m.over, m.machine, m.mac, m.scratch = true, nil, nil, nil
}

func (m *mutual) step(in []byte) (out, secret []byte, err error) {
	out = append(m.out[:0], kindLearn)
	if m.role == Initiator && m.next == 0 {
		if len(in) != 0 {
			return nil, nil, errOutOfTurn
		}
		m.next++
		return m.machine.appendOutputs(out), nil, nil
	}
	if len(in) == 0 || in[0] > kindDone {
		return nil, nil, errKind
	}
	kind, in := in[0], in[1:]
	if kind == kindDone {
		if !m.tagged || !hmac.Equal(in, m.digest[tagBytes:]) {
			return nil, nil, errUnconfirmed
		}
		return nil, m.secret(), nil
	}

	// The peer's answer ends the round that we opened.
	var compare bool
	if m.next > 0 {
		if in, compare, err = m.learn(in); err != nil {
			return nil, nil, err
		}
	}
	size := m.machine.batchBytes()
	if compare {
		size += tagBytes
	}
	if len(in) != size {
		return nil, nil, errLength
	}
	m.next += 2 // the peer's message and our reply
	if compare && m.next <= m.limit {
		sum := m.sum(useTag, Initiator+Responder-m.role)
		if hmac.Equal(in[size-tagBytes:], sum[:tagBytes]) {
			out[0] = kindDone
			out = append(out, sum[tagBytes:]...)
			return out, m.secret(), nil
		}
	}
	if m.next >= m.limit { // our message would leave the peer none with which to end the run
		return nil, nil, ErrNoSync
	}

	// Our answer ends the round that the peer opened.
	out = m.machine.appendOutputs(out)
	if _, m.tagged, err = m.learn(in); err != nil {
		return nil, nil, err
	}
	out = m.machine.appendOutputs(out)
	if m.tagged {
		out = append(out, m.sum(useTag, m.role)[:tagBytes]...)
	}
	return out, nil, nil
}

// learn ends a round with the peer's outputs, which it takes from the front of in.
func (m *mutual) learn(in []byte) (rest []byte, compare bool, err error) {
	n := m.machine.batchBytes()
	if len(in) < n {
		return nil, false, errLength
	}
	m.rounds++
	compare, err = m.machine.learn(in[:n])
	return in[n:], compare, err
}

// sum hashes the state. Its result is valid until the next call.
func (m *mutual) sum(use byte, sender Role) []byte {
	m.scratch = m.appendInput(m.scratch[:0], use, sender)
	m.mac.Reset()
	m.mac.Write(m.scratch)
	return m.mac.Sum(m.digest[:0])
}

func (m *mutual) appendInput(dst []byte, use byte, sender Role) []byte {
	dst = binary.BigEndian.AppendUint32(append(dst, use, byte(sender)), uint32(m.rounds))
	return m.machine.appendState(dst)
}

// secret must be the last sum of a run, since the caller of Next keeps it.
func (m *mutual) secret() []byte { return m.sum(useSecret, Initiator) }

var (
	errOutOfTurn   = fmt.Errorf("%w: the initiator speaks first", ErrMessage)
	errKind        = fmt.Errorf("%w: empty, or of an unknown kind", ErrMessage)
	errUnconfirmed = fmt.Errorf("%w: the peer ended without confirming our tag", ErrMessage)
	errLength      = fmt.Errorf("%w: wrong length", ErrMessage)
)
