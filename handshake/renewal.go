package handshake

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/neuralkx/neuralkx/internal/record"
	"github.com/neuralkx/neuralkx/kdf"
)

// A renewalStep is where one end stands in a renewal.
type renewalStep uint8

const (
	settled     renewalStep = iota // none is open
	awaitAnswer                    // the client has sent its Offer
	owesSwitch                     // the client has read the Answer
	owesAnswer                     // the server has read the Offer
	awaitSwitch                    // the server has sent its Answer
)

// A Renewal is one end's state for replacing a connection's keys from fresh key
// shares. It does no I/O, and is not safe for concurrent use. Package conn runs
// it; a program that only exports keying material has no use for it.
type Renewal struct {
	offers    bool // this is the client
	mode      Hybrid
	step      renewalStep
	completed uint32
	after     time.Duration // Config.RenewAfter
	renewedAt time.Duration // the connection's age at the client's last Switch
	chain     kdf.Secret
	open      *openRenewal // unless settled; apart, so that an idle connection is small
}

type openRenewal struct {
	share         keyShare
	own           []byte // our share as sent
	send, receive kdf.Secret
}

// Format hides the secrets in r from package fmt.
func (r Renewal) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, "renewal") }

// Completed returns how many renewals are over at this end.
func (r *Renewal) Completed() int { return int(r.completed) }

// Send is called before each write, with the connection's age. It returns the
// plaintext of a Control record to put first, or nil. If next is not nil, the
// records after that one start from it.
func (r *Renewal) Send(age time.Duration) (control []byte, next *kdf.Secret) {
	switch r.step {
	case settled:
		if !r.offers || r.mode == InsecureNeuralOnly || age-r.renewedAt < r.after {
			return nil, nil
		}
		r.step, r.open = awaitAnswer, &openRenewal{share: keyShare{mode: r.mode}}
		_ = r.open.share.generate(rand.Reader) // which never fails
		r.open.own = r.open.share.appendOffer(nil)
		return record.AppendControl(nil, record.Offer, r.open.own), nil
	case owesAnswer:
		r.step = awaitSwitch
		return record.AppendControl(nil, record.Answer, r.open.own), take(&r.open.send)
	case owesSwitch:
		r.renewedAt = age
		next = take(&r.open.send)
		r.settle()
		return record.AppendControl(nil, record.Switch, nil), next
	}
	return nil, nil
}

// Receive takes the plaintext of an Offer, an Answer or a Switch. If next is not
// nil, the peer's records after this one start from it. An error matches
// [ErrProtocol] or [ErrKeyShare], and must end the connection.
func (r *Renewal) Receive(control []byte) (next *kdf.Secret, err error) {
	switch kind, share, ok := record.ParseControl(control); {
	case !ok:
		return nil, malformed("control record")
	case kind == record.Offer && r.step == settled && !r.offers && r.mode != InsecureNeuralOnly:
		return nil, r.readOffer(share)
	case kind == record.Answer && r.step == awaitAnswer:
		return r.readAnswer(share)
	case kind == record.Switch && r.step == awaitSwitch:
		next = take(&r.open.receive)
		r.settle()
		return next, nil
	default:
		return nil, fmt.Errorf("%w: a control record of kind %d is out of turn", ErrProtocol, kind)
	}
}

func (r *Renewal) readOffer(offer []byte) (err error) {
	open := &openRenewal{share: keyShare{mode: r.mode}}
	if open.own, err = open.share.appendAnswer(nil, offer, rand.Reader); err != nil {
		return err
	}
	shared, err := open.share.secret()
	if err != nil {
		return err
	}
	r.step, r.open = owesAnswer, open
	r.derive(Server, shared, offer, open.own)
	return nil
}

func (r *Renewal) readAnswer(answer []byte) (next *kdf.Secret, err error) {
	shared, err := r.open.share.finish(answer)
	if err != nil {
		return nil, err
	}
	r.step = owesSwitch
	r.derive(Client, shared, r.open.own, answer)
	return take(&r.open.receive), nil
}

// derive moves the chain on, and forgets the private keys.
func (r *Renewal) derive(role Role, shared, offer, answer []byte) {
	r.open.send, r.open.receive = role.orient(r.chain.Renew(shared, sha256.Sum256(slices.Concat(offer, answer))))
	r.open.share.erase()
}

func (r *Renewal) settle() {
	r.step, r.open = settled, nil
	r.completed++
}

// take moves a secret out of s.
func take(s *kdf.Secret) *kdf.Secret {
	taken := *s
	*s = kdf.Secret{}
	return &taken
}
