import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { Problem } from "../shared/form.js";
import type { Paged } from "./api.js";
import { usePoll } from "./use-poll.js";

interface Props<Row> {
  /** Unset while loading. */
  rows: Row[] | undefined;
  keyOf: (row: Row) => string;
  /** By heading. */
  columns: Record<string, (row: Row) => ComponentChildren>;
  actions?: (row: Row) => ComponentChildren;
  empty: string;
}

export function Table<Row>({ rows, keyOf, columns, actions, empty }: Props<Row>) {
  if (!rows?.length) return <p class="muted">{rows ? empty : "Loading…"}</p>;
  return (
    <table>
      <thead>
        <tr>
          {Object.keys(columns).map((heading) => (
            <th key={heading}>{heading}</th>
          ))}
          {actions && <th aria-label="Actions" />}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr key={keyOf(row)}>
            {Object.entries(columns).map(([heading, cell]) => (
              <td key={heading} data-heading={heading}>
                <span>{cell(row)}</span>
              </td>
            ))}
            {actions && (
              <td>
                <div class="row actions">{actions(row)}</div>
              </td>
            )}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

/** One page of a list at a time, kept current. `footer` has the buttons that turn the page. */
export function usePages<Item>(load: (cursor: string) => Promise<Paged<Item>>) {
  const [cursors, setCursors] = useState<string[]>([]);
  const { value, problem, reload } = usePoll(() => load(cursors.at(-1) ?? ""), 5000, [cursors]);
  const next = value?.next ?? "";
  const footer = (
    <>
      <Problem text={problem} />
      {(next !== "" || cursors.length > 0) && (
        <div class="row">
          <button class="button small" disabled={cursors.length === 0} onClick={() => setCursors(cursors.slice(0, -1))}>
            Previous
          </button>
          <button
            class="button small"
            disabled={!next || next === cursors.at(-1)}
            onClick={() => setCursors([...cursors, next])}
          >
            Next
          </button>
        </div>
      )}
    </>
  );
  return { items: value?.items, reload, footer };
}
