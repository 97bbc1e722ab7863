package input

import "github.com/filterstore/filterstore/tools/filterstore/internal/xlsx"

// mergedCells gives every cell of a merged block the value that Excel shows across it.
type mergedCells struct {
	ahead []xlsx.Merge      // the blocks that begin below the last row, from the top down
	open  map[int]openMerge // the latest block in each column that is read
}

type openMerge struct {
	bottom int64
	value  xlsx.Cell
}

// enter takes the next row, of which the given columns will be read.
func (m *mergedCells) enter(row xlsx.Row, columns []int) {
	for ; len(m.ahead) > 0 && int64(m.ahead[0].Top) <= row.Number; m.ahead = m.ahead[1:] {
		block := m.ahead[0]
		if int64(block.Top) < row.Number || int(block.Left) >= len(row.Cells) { // it is empty, or a part of the header
			continue
		}
		for _, column := range columns {
			if int(block.Left) <= column && column <= int(block.Right) {
				m.open[column] = openMerge{int64(block.Bottom), row.Cells[block.Left]}
			}
		}
	}
}

// cell returns a cell of the row that was entered last.
func (m *mergedCells) cell(row xlsx.Row, column int) xlsx.Cell {
	if block := m.open[column]; row.Number <= block.bottom {
		return block.value
	}
	if column < len(row.Cells) {
		return row.Cells[column]
	}
	return xlsx.Cell{}
}
