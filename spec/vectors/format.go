package main

import "encoding/hex"

// The types in this file are the JSON that README.md describes.

// hexBytes are written as hex digits.
type hexBytes []byte

func (b hexBytes) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, b), nil }

func (b *hexBytes) UnmarshalText(text []byte) (err error) {
	*b, err = hex.AppendDecode(nil, text)
	return err
}

// An end is everything that one side's bytes depend on, besides its peer.
type end struct {
	Role       string   `json:"role"`
	PSK        hexBytes `json:"psk"`
	ServerName string   `json:"server_name"`
	Ciphers    hexBytes `json:"ciphers"`
	Agreements []string `json:"agreements"`
	Hybrid     byte     `json:"hybrid"`
	Protocols  []string `json:"protocols,omitempty"`
	Binding    hexBytes `json:"binding,omitempty"`
	Heartbeat  int      `json:"heartbeat,omitempty"`
	RenewAfter int      `json:"renew_after,omitempty"`
	AskTicket  bool     `json:"ask_ticket,omitempty"`
	Session    *session `json:"session,omitempty"`
	TicketKey  hexBytes `json:"ticket_key,omitempty"`
	Now        int64    `json:"now,omitempty"`
	Random     hexBytes `json:"random"`
}

type session struct {
	From      string   `json:"from"`
	Ticket    hexBytes `json:"ticket"`
	Secret    hexBytes `json:"secret"`
	Agreement string   `json:"agreement"`
}

type handshakeVector struct {
	Name      string         `json:"name"`
	Client    end            `json:"client"`
	Server    end            `json:"server"`
	Agreement string         `json:"agreement"`
	Cipher    byte           `json:"cipher"`
	Protocol  string         `json:"protocol,omitempty"`
	Resumed   bool           `json:"resumed"`
	Flights   flights        `json:"flights"`
	Messages  []hexBytes     `json:"agreement_messages,omitempty"`
	Secrets   secrets        `json:"secrets"`
	Records   []recordVector `json:"records"`
	Export    export         `json:"export"`
}

// flights alternate, from the client.
type flights []hexBytes

type secrets map[string]hexBytes

type recordVector struct {
	Sender    string   `json:"sender,omitempty"`
	Number    int      `json:"number"`
	Plaintext hexBytes `json:"plaintext"`
	Frame     hexBytes `json:"frame"`
}

type export struct {
	Label   string   `json:"label"`
	Context hexBytes `json:"context"`
	Value   hexBytes `json:"value"`
}

type streamVector struct {
	Name     string    `json:"name"`
	Client   end       `json:"client"`
	Server   end       `json:"server"`
	Flights  flights   `json:"flights"`
	Secrets  secrets   `json:"secrets"`
	Steps    []step    `json:"steps"`
	Renewals []secrets `json:"renewals,omitempty"`
}

type step struct {
	At      int            `json:"at"`
	Sender  string         `json:"sender"`
	Action  string         `json:"action"`
	Data    hexBytes       `json:"data,omitempty"`
	Records []recordVector `json:"records"`
}

type failureVector struct {
	Name     string   `json:"name"`
	Failure  string   `json:"failure"`
	End      end      `json:"end"`
	Receives hexBytes `json:"receives"`
	Sends    hexBytes `json:"sends"`
	Data     hexBytes `json:"data,omitempty"`
}
