package authseed

import "slices"

// A table is an ordered set of entries, in which a look-up, an addition and a
// removal each take constant time on average.
type table struct {
	entries []Entry         // a removed key leaves a gap: a zero Entry
	index   map[KeyID]int32 // the place of each key in entries
	first   int             // the entries before this place are all gaps
}

// newTable keeps entries as its storage, less zero keys and repeats.
func newTable(entries []Entry) table {
	t := table{entries: entries[:0], index: make(map[KeyID]int32, len(entries))}
	for _, e := range entries {
		if _, repeat := t.index[e.Key.id]; !repeat && !e.Key.IsZero() {
			t.add(e)
		}
	}
	clear(entries[len(t.entries):])
	return t
}

func (t *table) lookup(id KeyID) (Entry, bool) {
	if i, ok := t.index[id]; ok {
		return t.entries[i], true
	}
	return Entry{}, false
}

// withRoom returns a table to replace t, in which the next add copies nothing.
// It only reads t, so look-ups can go on meanwhile.
func (t table) withRoom() table {
	t.entries = slices.Grow(t.entries, 1)
	if t.index == nil {
		t.index = map[KeyID]int32{}
	}
	return t
}

func (t *table) add(e Entry) {
	t.index[e.Key.id] = int32(len(t.entries))
	t.entries = append(t.entries, e)
}

func (t *table) remove(id KeyID) bool {
	i, ok := t.index[id]
	if !ok {
		return false
	}
	delete(t.index, id)
	t.entries[i] = Entry{}
	for t.first < len(t.entries) && t.entries[t.first].Key.IsZero() {
		t.first++
	}
	return true
}

// sparse reports whether most entries are gaps, so that it pays to rebuild t.
func (t *table) sparse() bool { return len(t.entries) > 2*len(t.index) }

func (t *table) list() []Entry {
	list := make([]Entry, 0, len(t.index))
	for _, e := range t.entries {
		if !e.Key.IsZero() {
			list = append(list, e)
		}
	}
	return list
}
