package plain

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/neuralkx/neuralkx/cmd/nkx/internal/socket"
	"github.com/neuralkx/neuralkx/internal/testkit/loopback"
)

const patience = 30 * time.Second

// pair returns a Socket and the program's end of it.
func pair(t *testing.T, network string) (*Socket, socket.Conn) {
	var ends [2]net.Conn
	if network == "tcp" {
		ends[0], ends[1] = loopback.Pair(t)
	} else {
		fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
		require.NoError(t, err)
		for i, fd := range fds {
			f := os.NewFile(uintptr(fd), "")
			ends[i], err = net.FileConn(f)
			require.NoError(t, err)
			f.Close()
		}
	}
	for _, c := range ends {
		c.SetDeadline(time.Now().Add(patience))
		t.Cleanup(func() { c.Close() })
	}
	return New(ends[0].(socket.Conn)), ends[1].(socket.Conn)
}

func eachNetwork(t *testing.T, f func(t *testing.T, s *Socket, program socket.Conn)) {
	for _, network := range []string{"tcp", "unix"} {
		t.Run(network, func(t *testing.T) {
			s, program := pair(t, network)
			f(t, s, program)
		})
	}
}

// input returns what s reads.
func input(s *Socket) io.Reader {
	r, w := io.Pipe()
	go func() {
		_, err := s.WriteTo(w)
		w.CloseWithError(err)
	}()
	return r
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, time.Millisecond)
}

func TestInputInAnyPieces(t *testing.T) {
	data := make([]byte, 4<<20)
	rand.NewChaCha8([32]byte{}).Read(data)
	eachNetwork(t, func(t *testing.T, s *Socket, program socket.Conn) {
		go func() {
			sizes := rand.New(rand.NewPCG(1, 2))
			for rest := data; len(rest) > 0; {
				n := min(len(rest), 1+sizes.IntN(1<<sizes.IntN(18)))
				program.Write(rest[:n])
				rest = rest[n:]
			}
			program.CloseWrite()
		}()
		got, err := io.ReadAll(input(s))
		require.NoError(t, err)
		assert.True(t, bytes.Equal(data, got))
	})
}

func TestFailureIsAnErrorAndSuccessIsNot(t *testing.T) {
	for _, size := range []int{1, 100, 1 << 20} {
		for _, failed := range []bool{true, false} {
			eachNetwork(t, func(t *testing.T, s *Socket, program socket.Conn) {
				go func() {
					program.Write(make([]byte, size))
					program.CloseWrite()
				}()
				n, err := io.Copy(io.Discard, input(s))
				require.NoError(t, err)
				require.EqualValues(t, size, n)
				_, err = s.Write([]byte("half"))
				require.NoError(t, err)
				s.Close(failed)
				got, err := io.ReadAll(program)
				assert.Equal(t, "half", string(got))
				assert.Equal(t, failed, err != nil, err)
			})
		}
	}
}

func TestProgramWithASmallBufferCanStillPollAndWrite(t *testing.T) {
	s, program := pair(t, "unix")
	require.NoError(t, program.(*net.UnixConn).SetWriteBuffer(4096))
	raw, err := program.SyscallConn()
	require.NoError(t, err)
	in := input(s)
	for range 3 {
		raw.Control(func(fd uintptr) {
			eventually(t, func() bool {
				n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, 0)
				return n == 1
			})
		})
		_, err = program.Write(make([]byte, 3000))
		require.NoError(t, err)
		_, err = io.ReadFull(in, make([]byte, 3000))
		require.NoError(t, err)
	}
}

func TestStatusShowsWhatWasNotRead(t *testing.T) {
	eachNetwork(t, func(t *testing.T, s *Socket, program socket.Conn) {
		go s.Write(make([]byte, 32<<20))
		eventually(t, func() bool { return s.Status().Queued > 0 })
		_, err := io.CopyN(io.Discard, program, 32<<20)
		require.NoError(t, err)
		eventually(t, func() bool { return s.Status().Queued == 0 })
		require.NoError(t, s.Status().Err)

		s.Write([]byte("never read"))
		program.Close()
		eventually(t, func() bool { return s.Status().Err != nil })
	})
}

func TestResetThatStatusTookIsStillNoEnd(t *testing.T) {
	s, program := pair(t, "tcp")
	socket.Reset(program)
	eventually(t, func() bool { return s.Status().Err != nil })
	assert.False(t, s.Status().Whole)
	_, err := s.WriteTo(io.Discard)
	assert.ErrorIs(t, err, syscall.ECONNRESET)
}

// On a Unix socket a write gets EPIPE, and leaves the reset for another call.
func TestResetBehindAFailedWriteIsStillNoEnd(t *testing.T) {
	eachNetwork(t, func(t *testing.T, s *Socket, program socket.Conn) {
		_, err := s.Write([]byte("never read"))
		require.NoError(t, err)
		_, err = program.Read(make([]byte, 1))
		require.NoError(t, err)
		program.Close()
		eventually(t, func() bool { _, err := s.Write([]byte("more")); return err != nil })
		assert.False(t, s.Status().Whole)
		_, err = s.WriteTo(io.Discard)
		assert.ErrorIs(t, err, syscall.ECONNRESET)
	})
}

func TestResetAfterAnEndLeavesTheInputWhole(t *testing.T) {
	s, program := pair(t, "tcp")
	program.Write([]byte("reply"))
	program.CloseWrite()
	socket.Reset(program)
	eventually(t, func() bool { return s.Status().Err != nil })
	assert.True(t, s.Status().Whole)
	got, err := io.ReadAll(input(s))
	assert.NoError(t, err)
	assert.Equal(t, "reply", string(got))
}

func TestDepartedTellsACloseFromAHalfClose(t *testing.T) {
	eachNetwork(t, func(t *testing.T, s *Socket, program socket.Conn) {
		require.NoError(t, program.CloseWrite())
		_, err := s.WriteTo(io.Discard)
		require.NoError(t, err)
		assert.False(t, s.Departed())
		program.Close()
		eventually(t, s.Departed)
	})
}
