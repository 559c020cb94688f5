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

type keyVector struct {
	Name    string   `json:"name"`
	Text    string   `json:"text"`
	PSK     hexBytes `json:"psk,omitempty"`
	KeyID   hexBytes `json:"key_id,omitempty"`
	Failure string   `json:"failure,omitempty"`
}

type ticketVector struct {
	Name       string   `json:"name"`
	TicketKey  hexBytes `json:"ticket_key"`
	PSK        hexBytes `json:"psk"`
	ServerName string   `json:"server_name"`
	Agreement  string   `json:"agreement"`
	Now        int64    `json:"now"`
	Ticket     hexBytes `json:"ticket"`
	Resumes    bool     `json:"resumes"`
	Expiry     int64    `json:"expiry,omitempty"`
	Secret     hexBytes `json:"secret,omitempty"`
}

// An end is everything that one side's bytes depend on, besides its peer.
type end struct {
	Role       string   `json:"role"`
	PSK        hexBytes `json:"psk"`
	ServerName string   `json:"server_name"`
	Ciphers    hexBytes `json:"ciphers"`
	Agreements []string `json:"agreements"`
	Hybrid     byte     `json:"hybrid"`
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
	Resumed   bool           `json:"resumed"`
	Flights   []hexBytes     `json:"flights"`
	Messages  []hexBytes     `json:"agreement_messages,omitempty"`
	Secrets   secrets        `json:"secrets"`
	Records   []recordVector `json:"records"`
	Export    export         `json:"export"`
}

type secrets map[string]hexBytes

type recordVector struct {
	Sender    string   `json:"sender"`
	Number    int      `json:"number"`
	Plaintext hexBytes `json:"plaintext"`
	Frame     hexBytes `json:"frame"`
}

type export struct {
	Label   string   `json:"label"`
	Context hexBytes `json:"context"`
	Value   hexBytes `json:"value"`
}

type failureVector struct {
	Name     string   `json:"name"`
	Failure  string   `json:"failure"`
	End      end      `json:"end"`
	Receives hexBytes `json:"receives"`
	Sends    hexBytes `json:"sends"`
	Data     hexBytes `json:"data,omitempty"`
}
