package postgres

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/curtain/curtain/actors/durable/storage"
)

// A statement applies a whole batch. It yields one row, a key, for each write whose
// conditions held; for a batch of one write, only the count of rows can be relied on.
//
// It has only the parts that the batch needs, and each takes its rows as arrays,
// so there are few different statements and each is prepared once.
type statement struct {
	shape
	rows       *rows
	args       []any
	commonArgs int // how many come before those of the parts
}

// A shape is all that a statement's text depends on.
type shape struct {
	single bool // the batch is one write or tell, which is quicker without arrays
	forms  [changes]form
}

// A form is how a part takes its rows.
type form uint8

const (
	absent form = iota
	scalars
	arrays
)

func statementOf(batch *storage.Batch) *statement {
	st := &statement{rows: rowsOf(batch), single: len(batch.Writes)+len(batch.Tells) == 1}
	if len(batch.Writes) > 0 {
		st.args, st.commonArgs = []any{batch.Group, batch.Origin}, 2
	}
	for c, rows := range st.rows {
		switch {
		case len(rows) == 0:
		case len(rows) == 1 && st.single:
			st.forms[c], st.args = scalars, append(st.args, rows[0]...)
		default:
			st.forms[c] = arrays
			for i := range rows[0] {
				values, _ := column(rows, i)
				st.args = append(st.args, values)
			}
		}
	}
	return st
}

var texts sync.Map // of shape to string

func (st *statement) text() string {
	text, known := texts.Load(st.shape)
	if !known {
		text, _ = texts.LoadOrStore(st.shape, st.compose())
	}
	return text.(string)
}

func (st *statement) compose() string {
	var claims, others, passed []string
	var text string
	argsBefore := st.commonArgs
	for c := range changes {
		if st.forms[c] == absent {
			continue
		}
		text = st.fill(c, argsBefore)
		argsBefore += len(st.rows[c][0])
		expression := parts[c].name + " AS (" + text + ")"
		if parts[c].next != "" {
			expression += ",\n" + parts[c].next
		}
		if c.claims() {
			claims, passed = append(claims, expression), append(passed, "SELECT key FROM "+parts[c].name)
		} else {
			others = append(others, expression)
		}
	}
	switch alone := len(claims) == 1 && len(others) == 0; {
	case alone && st.single:
		return strings.TrimSuffix(text, returnsKey)
	case alone:
		return text
	}
	keys := cmp.Or(strings.Join(passed, " UNION ALL "), "SELECT '' AS key WHERE false")
	return "WITH " + strings.Join(slices.Concat(claims, []string{"passed AS (" + keys + ")"}, others), ",\n") + "\nSELECT key FROM passed"
}

// fill returns the text of a change's part, whose arguments follow so many others.
func (st *statement) fill(c change, argsBefore int) string {
	value := "unnest($%d::%s[])" // in a select list, where arrays unnest side by side with no copy
	if st.forms[c] == scalars {
		value = "$%d::%s"
	}
	var values []string
	for i := range st.rows[c][0] {
		_, sqlType := column(st.rows[c], i)
		values = append(values, fmt.Sprintf(value, argsBefore+i+1, sqlType))
	}
	isKey, afterCleared := "u.ctid = (SELECT ctid "+ofKey+")", ""
	if st.single { // there is no join
		isKey = "u.group_name = $1::text AND u.key = r.key"
	}
	if st.forms[cleared] != absent { // parts run in no order unless one reads another
		afterCleared = "AND (SELECT count(*) FROM cleared) >= 0"
	}
	return strings.NewReplacer(
		"{rows}", "(SELECT "+strings.Join(values, ", ")+") AS r ("+parts[c].columns+")",
		"{u is r's key}", isKey,
		"{after cleared}", afterCleared,
	).Replace(parts[c].text)
}
