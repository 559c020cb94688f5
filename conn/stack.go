package conn

// Growing a goroutine's stack takes time for each frame on it, so it is cheapest
// done early. These are the bytes that some work needs beyond its caller's frame.
type (
	// handshakeStack is for ML-KEM. Doubling the stack twice from deep inside that
	// costs 2% of a connection.
	handshakeStack [10 << 10]byte
	// readStack is for waiting on a socket. net/http starts a goroutine to do so
	// for each request, and growing its stack late costs 5% of a small one.
	readStack [1 << 10]byte
)

// reserveStack makes sure of room for a Frame on the stack. Callers pass 0: the
// parameter only keeps the compiler from dropping the frame.
//
//go:noinline
func reserveStack[Frame handshakeStack | readStack](i int) byte {
	if i == 0 {
		return 0 // the frame is reserved all the same
	}
	var frame Frame
	frame[i] = 1
	return frame[i/2]
}
