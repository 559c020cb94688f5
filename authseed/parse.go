package authseed

import (
	"bufio"
	"io"
	"slices"
	"strings"
	"sync"
)

// pieceSize is about 400 keys, or a millisecond of work.
const pieceSize = 32 << 10

// parse returns the entries in the text of a key file, in order, and the length
// of the text. Deriving IDs and checksums takes most of the time, so it parses
// several pieces at once, one for each worker, and holds no more text than that.
func parse(text io.Reader, workers int) (entries []Entry, length int, err error) {
	var pieces []*piece
	var wg sync.WaitGroup
	busy := make(chan struct{}, workers)
	reader, buffer := bufio.NewReader(text), make([]byte, pieceSize)
	for err == nil {
		var next string
		next, err = readLines(reader, buffer)
		length += len(next)
		p := new(piece)
		pieces = append(pieces, p)
		busy <- struct{}{}
		wg.Go(func() {
			p.parse(next)
			<-busy
		})
	}
	wg.Wait()
	if err != io.EOF {
		return nil, 0, err
	}

	parts, number := make([][]Entry, len(pieces)), 0
	for i, p := range pieces {
		number += p.lines
		if p.err != nil {
			return nil, 0, &LineError{number, p.err}
		}
		parts[i] = p.entries
	}
	return slices.Concat(parts...), length, nil
}

// readLines fills buffer, and reads on to the end of that line. Unlike
// io.ReadFull, it never mistakes the reader's io.ErrUnexpectedEOF for the end.
func readLines(r *bufio.Reader, buffer []byte) (text string, err error) {
	filled := 0
	for filled < len(buffer) && err == nil {
		var n int
		n, err = r.Read(buffer[filled:])
		filled += n
	}
	if err == nil {
		text, err = r.ReadString('\n')
	}
	return string(buffer[:filled]) + text, err
}

// A piece is the result of parsing some whole lines.
type piece struct {
	entries []Entry
	lines   int // parsed, including the one that gave err
	err     error
}

func (p *piece) parse(text string) {
	for line := range lines(text) {
		p.lines++
		entry, err := parseLine(line)
		if err != nil {
			p.err = err
			return
		}
		if entry.Key.IsZero() {
			continue
		}
		if p.entries == nil {
			p.entries = make([]Entry, 0, min(strings.Count(text, "\n"), len(text)/base64Length)+1)
		}
		p.entries = append(p.entries, entry)
	}
}
