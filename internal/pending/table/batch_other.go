//go:build !amd64 || purego

package table

var vector = false

func (t *Table) findAll(values []uint64, nets []int32) { t.findAllPlain(values, nets) }

func (t *Table) changeAll(values []uint64, by int32) { t.changeAllPlain(values, by) }
