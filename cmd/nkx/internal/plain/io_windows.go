package plain

import "sync"

// A reader holds its buffer while it waits, as reads on Windows must. Windows
// repeats the report of a reset, so no call has to store it.
type reader struct{ *Socket }

func newReader(s *Socket) reader { return reader{s} }

// read returns an error, or at least one byte in a buffer from pool.
func (r reader) read(pool *sync.Pool) (*[]byte, int, error) {
	buf := pool.Get().(*[]byte)
	n, err := r.conn.Read(*buf)
	if err != nil {
		pool.Put(buf)
		return nil, 0, err
	}
	return buf, n, nil
}

func (s *Socket) write(p []byte) (int, error) {
	n, err := s.conn.Write(p)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.note(err)
	return n, err
}
