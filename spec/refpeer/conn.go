package refpeer

import (
	"io"
	"slices"
)

const maxEmptyRecords = 16

// A Conn is an established channel. One goroutine may read while another writes.
type Conn struct {
	Agreement      string
	Cipher, Hybrid byte
	Resumed        bool
	Flights        int
	Session        *Session // a client's, if it got a ticket

	transport io.ReadWriter
	in, out   direction
	exporter  []byte
	unread    []byte
	readErr   error
}

// Seal returns r, whatever it is, as the next record that this end sends. The
// caller may write it to the transport, or change or drop it.
func (c *Conn) Seal(r Record) []byte { return c.out.seal(r) }

// Send seals records of any type and size, and writes them at once.
func (c *Conn) Send(records ...Record) error {
	var wire []byte
	for _, r := range records {
		wire = append(wire, c.Seal(r)...)
	}
	_, err := c.transport.Write(wire)
	return err
}

// Write sends p in Data records.
func (c *Conn) Write(p []byte) (n int, err error) {
	for chunk := range slices.Chunk(p, maxData) {
		if err := c.Send(Record{FrameData, chunk}); err != nil {
			return n, err
		}
		n += len(chunk)
	}
	return n, nil
}

// CloseWrite sends End.
func (c *Conn) CloseWrite() error { return c.Send(Record{Type: FrameEnd}) }

// Receive reads one Data or End record.
func (c *Conn) Receive() (Record, error) {
	return c.in.read(c.transport, expected{FrameData: {tagBytes, tagBytes + maxData}, FrameEnd: {tagBytes, tagBytes}})
}

// Read gives the peer's data, and io.EOF after its End.
func (c *Conn) Read(p []byte) (int, error) {
	for empty := 0; len(c.unread) == 0; empty++ {
		if c.readErr == nil && empty > maxEmptyRecords {
			c.readErr = protocolError("too many empty records")
		}
		if c.readErr != nil {
			return 0, c.readErr
		}
		var r Record
		if r, c.readErr = c.Receive(); r.Type == FrameEnd {
			c.readErr = io.EOF
		}
		c.unread = r.Plaintext
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// Export returns n bytes of keying material, at most 8,160.
func (c *Conn) Export(label string, context []byte, n int) []byte {
	return expand(expand(c.exporter, "export label", hash([]byte(label)), 32), "export", hash(context), n)
}
