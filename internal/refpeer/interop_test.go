package refpeer_test

import (
	"fmt"
	"testing"

	"github.com/cloudflare/circl/kem/mlkem/mlkem768"
	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/conn"
	"github.com/neuralkx/neuralkx/internal/refpeer"
	"github.com/neuralkx/neuralkx/kx"
)

func TestModesAndCiphers(t *testing.T) {
	for _, hybrid := range []conn.Hybrid{conn.X25519MLKEM768, conn.X25519, conn.InsecureNeuralOnly} {
		for _, cipher := range []conn.Cipher{conn.AES256GCM, conn.ChaCha20Poly1305} {
			inBothRoles(t, fmt.Sprint(hybrid, " ", cipher), func(s *setup) {
				s.lib.Agreements, s.peer.Agreements = []kx.KeyAgreement{kx.FromKEM(mlkem768.Scheme())}, []refpeer.Agreement{refpeer.KEM()}
				s.lib.Hybrid, s.peer.Hybrid = hybrid, byte(hybrid)
				s.lib.Ciphers = []conn.Cipher{cipher}
				s.lib.ServerName, s.peer.ServerName = "db", "db"
				state := s.talk().lib.State()
				require.Equal(s, hybrid, state.Hybrid)
				require.Equal(s, cipher, state.Cipher)
			})
		}
	}
}

func TestEitherSideFinishesFirst(t *testing.T) {
	for messages, flights := range map[int]int{1: 3, 2: 5, 3: 5, 4: 7, 5: 7} {
		inBothRoles(t, fmt.Sprint(messages), func(s *setup) {
			s.agree(refpeer.Constant(messages))
			require.Equal(s, flights, s.talk().peer.Flights)
		})
	}
}
