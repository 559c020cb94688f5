package kdf

// A label keeps one use of a secret apart from every other.
type label string

// labelPrefix names the protocol and its version in every label.
const labelPrefix = "nkx1 "

const (
	labelKeyID          label = "key id"
	labelKeyChecksum    label = "key checksum"
	labelTicketKey      label = "ticket key"
	labelBinder         label = "binder"
	labelServerName     label = "server name"
	labelRefusal        label = "refusal"
	labelSalt           label = "salt"
	labelHandshake      label = "handshake"
	labelResumption     label = "resumption"
	labelServerFinished label = "server finished"
	labelClientFinished label = "client finished"
	labelTraffic        label = "traffic"
	labelRatchet        label = "ratchet"
	labelExportLabel    label = "export label"
	labelExport         label = "export"
)
