package conn

// handshakeStackBytes is what ML-KEM needs beyond a new goroutine's stack.
const handshakeStackBytes = 10 << 10

// growStack grows the stack of a new goroutine in one step, while there is little
// on it to copy. Doubling it twice from deep inside ML-KEM costs 2% of a connection.
func growStack() { useStack(0) }

//go:noinline
func useStack(i int) byte {
	if i == 0 {
		return 0 // the frame is reserved all the same
	}
	var frame [handshakeStackBytes]byte
	frame[i] = 1
	return frame[i/2]
}
