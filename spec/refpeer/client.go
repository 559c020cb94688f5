package refpeer

import (
	"bytes"
	"fmt"
	"io"
	"slices"
)

// Client runs a client's handshake. It never closes the transport.
func Client(transport io.ReadWriter, cfg Config) (*Conn, error) {
	h := newHandshake(transport, cfg, true)
	hello, err := h.exchangeHellos()
	if err != nil {
		return nil, err
	}
	if err := h.readChoice(); err != nil {
		return nil, err
	}
	var agreed []byte
	if h.conn.Resumed {
		agreed = h.Session.Secret
	} else if agreed, err = h.respond(); err != nil {
		return nil, err
	}
	h.deriveMaster(agreed)

	_, asked := hello.ticket()
	if ticket := h.take(MessageTicket); asked && ticket != nil && len(ticket) <= maxTicket {
		h.conn.Session = &Session{ticket, h.resumption, h.agreement.Name}
	}
	if err := h.takeFinished("server"); err != nil {
		return nil, err
	}
	h.add(MessageFinished, h.finished("client"))
	if err := h.sendRecord(); err != nil {
		return nil, err
	}
	h.deriveTraffic()
	return h.conn, nil
}

func (h *handshake) newClientHello() (*ClientHello, finisher) {
	hello := &ClientHello{Version: 1, Random: draw(h.Rand, 32), KeyID: h.Key.ID(), Ciphers: slices.Clone(h.Ciphers), Hybrid: h.Hybrid}
	hello.NameTag = h.Key.nameTag(hello.Random, h.ServerName)
	for _, a := range h.Agreements {
		hello.Agreements = append(hello.Agreements, a.Name)
	}
	var finish finisher
	hello.Share, finish = clientShare(h.Hybrid, h.Rand)
	if h.Session != nil {
		hello.Fields = []Field{{FieldTicket, slices.Clone(h.Session.Ticket)}}
	} else if h.AskTicket {
		hello.Fields = []Field{{Type: FieldTicket}}
	}
	if h.ClientHello != nil {
		h.ClientHello(hello)
	}
	return hello, finish
}

func (h *handshake) exchangeHellos() (*ClientHello, error) {
	hello, finish := h.newClientHello()
	sent := h.Key.bind(h.helloBody(hello.encode()))
	if err := h.sendFlight(sent); err != nil {
		return nil, err
	}
	span := [2]int{1, maxHello}
	frame, err := readFrame(h.conn.transport, expected{FrameServerHello: span, FrameRejection: span, FrameRefusal: span})
	if err != nil {
		return nil, err
	}
	body := frame[headerBytes:]
	switch frame[0] {
	case FrameRejection:
		if len(body) != 1 || body[0] < 1 || body[0] > 2 {
			return nil, protocolError("malformed Rejection")
		}
		return nil, Rejection(body[0])
	case FrameRefusal:
		return nil, h.readRefusal(sent, body)
	}

	answer, ok := parseServerHello(body)
	if !ok || !slices.Contains(hello.Ciphers, answer.Cipher) || answer.Resumed == 1 && h.Session == nil {
		return nil, protocolError("bad ServerHello")
	}
	shared, err := finish(answer.Share)
	if err != nil {
		return nil, err
	}
	h.conn.Cipher, h.conn.Hybrid, h.conn.Resumed = answer.Cipher, h.Hybrid, answer.Resumed == 1
	h.deriveHandshake(sent, frame, shared)
	return hello, nil
}

func (h *handshake) readRefusal(clientHello, body []byte) error {
	p := parser{rest: body}
	d := h.Key.refusalDirection(clientHello, p.bytes(32))
	if len(p.rest) <= headerBytes+tagBytes {
		return protocolError("short Refusal")
	}
	rest := bytes.NewReader(p.rest)
	r, err := d.read(rest, expected{FrameRefusal: {tagBytes + 1, maxHello}})
	if err != nil || rest.Len() > 0 {
		return ErrOpen
	}
	code, text := Refusal(r.Plaintext[0]), r.Plaintext[1:]
	if code > RefuseShare {
		return protocolError("unknown Refusal")
	}
	return fmt.Errorf("%w: %q", code, text[:min(len(text), 1024)])
}

func (h *handshake) readChoice() error {
	largest := 0
	for _, a := range h.Agreements {
		largest = max(largest, a.MessageBytes)
	}
	if err := h.receive(largest); err != nil {
		return err
	}
	name := string(h.take(MessageChoice))
	i := slices.IndexFunc(h.Agreements, func(a Agreement) bool { return a.Name == name })
	if i < 0 || h.conn.Resumed && name != h.Session.Agreement {
		return protocolError("bad Choice")
	}
	h.agreement, h.conn.Agreement = h.Agreements[i], name
	return nil
}

// respond runs the agreement, and leaves in the inbox what follows it in the
// server's last record.
func (h *handshake) respond() ([]byte, error) {
	next := h.agreement.Start(false, h.seed, h.Rand)
	for {
		in := h.take(MessageAgreement)
		if in == nil {
			return nil, h.alert(errOutOfStep)
		}
		out, secret, err := h.step(next, in)
		if serverFinished := len(h.inbox) > 0; err == nil && serverFinished != (out == nil) {
			err = errOutOfStep
		}
		if err != nil {
			return nil, h.alert(err)
		}
		if out == nil {
			return secret, nil
		}
		h.add(MessageAgreement, out)
		if err := h.sendRecord(); err != nil {
			return nil, err
		}
		if err := h.receive(h.agreement.MessageBytes); err != nil {
			return nil, err
		}
		if secret != nil {
			if h.inbox[0].Type == MessageAgreement {
				return nil, h.alert(errOutOfStep)
			}
			return secret, nil
		}
	}
}
