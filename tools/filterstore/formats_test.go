package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/filterstore/filterstore/tools/filterstore/internal/xlsx"
)

func readCSV(ts *testscript.TestScript, name string) [][]string {
	r := csv.NewReader(strings.NewReader(ts.ReadFile(name)))
	r.FieldsPerRecord = -1
	rows, err := r.ReadAll()
	ts.Check(err)
	return rows
}

// xlsx BOOK CSV writes a workbook, in which the cells that look like numbers are numbers.
func workbook(ts *testscript.TestScript, _ bool, args []string) {
	var book bytes.Buffer
	w, err := xlsx.NewWriter(&book, "Leads")
	ts.Check(err)
	for _, row := range readCSV(ts, args[1]) {
		cells := make([]xlsx.Cell, len(row))
		for i, text := range row {
			cells[i].Value = text
			if _, err := strconv.ParseFloat(text, 64); err == nil {
				cells[i].Type = xlsx.Number
			}
		}
		ts.Check(w.Write(cells))
	}
	ts.Check(w.Close())
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), book.Bytes(), 0o600))
}

// parquet FILE CSV writes the rows of name, phone and city below the header. An empty phone is null.
func parquetFile(ts *testscript.TestScript, _ bool, args []string) {
	type lead struct {
		Name  string `parquet:"name"`
		Phone int64  `parquet:"phone,optional"`
		Home  struct {
			City string `parquet:"city,dict"`
		} `parquet:"home"`
	}
	var leads []lead
	for _, row := range readCSV(ts, args[1])[1:] {
		l := lead{Name: row[0]}
		l.Phone, _ = strconv.ParseInt(row[1], 10, 64)
		l.Home.City = row[2]
		leads = append(leads, l)
	}
	ts.Check(parquet.WriteFile(ts.MkAbs(args[0]), leads, parquet.Compression(&parquet.Snappy)))
}

// catparquet FILE prints a file's columns and rows.
func catParquet(ts *testscript.TestScript, _ bool, args []string) {
	r := parquet.NewReader(strings.NewReader(ts.ReadFile(args[0])))
	fmt.Fprintln(ts.Stdout(), r.Schema().Columns())
	for rows := make([]parquet.Row, 1); ; {
		n, err := r.ReadRows(rows)
		if n > 0 {
			fmt.Fprintln(ts.Stdout(), rows[0])
		}
		if errors.Is(err, io.EOF) {
			return
		}
		ts.Check(err)
	}
}

// sha256in REPORT FILE checks that a report holds the SHA-256 of a file.
func sha256In(ts *testscript.TestScript, _ bool, args []string) {
	if sum := fmt.Sprintf("%x", sha256.Sum256([]byte(ts.ReadFile(args[1])))); !strings.Contains(ts.ReadFile(args[0]), sum) {
		ts.Fatalf("%s lacks %s", args[0], sum)
	}
}
