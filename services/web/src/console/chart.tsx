import { SPAN_MS, type Sample } from "./history.js";

interface Series {
  label?: string;
  of: (sample: Sample) => number | undefined;
}

const figure = new Intl.NumberFormat(undefined, { maximumFractionDigits: 1 });
export const formatFigure = (value: number | undefined) => (value === undefined ? "–" : figure.format(value));

/** A longer pause between samples is drawn as a hole. */
const HOLE_MS = 4000;

/** The lowest of 1, 2, 5, 10, 20… that holds the value. */
function ceiling(value: number): number {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return unit * ([1, 2, 5].find((step) => step * unit >= value) ?? 10);
}

export function Chart({
  title,
  unit = "",
  samples,
  series,
}: {
  title: string;
  unit?: string;
  samples: Sample[];
  series: Series[];
}) {
  const latest = samples.at(-1);
  const top = ceiling(Math.max(0, ...series.flatMap(({ of }) => samples.map((sample) => of(sample) ?? 0))));
  const line = ({ of }: Series) =>
    samples
      .filter((sample) => of(sample) !== undefined)
      .map((sample, index, drawn) => {
        const x = 100 - (((latest?.at ?? 0) - sample.at) / SPAN_MS) * 100;
        const joined = sample.at - (drawn[index - 1]?.at ?? -Infinity) < HOLE_MS;
        return `${joined ? "L" : "M"}${x} ${100 - ((of(sample) ?? 0) / top) * 100}h0`;
      })
      .join("");
  return (
    <figure class="card chart" aria-label={title}>
      <h3>{title}</h3>
      <p class="row figures">
        {series.map(({ label, of }, index) => (
          <span key={label} data-series={index}>
            <b>{formatFigure(latest && of(latest))}</b> <span class="muted">{unit}</span>{" "}
            {label && <small>{label}</small>}
          </span>
        ))}
      </p>
      <p class="axis">
        {formatFigure(top)} {unit}
      </p>
      <svg viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden>
        <path class="grid" d="M0 0H100M0 50H100M0 100H100" />
        {series.map((each, index) => (
          <path key={each.label} data-series={index} d={line(each)} />
        ))}
      </svg>
      <p class="axis">
        <span>{SPAN_MS / 60_000} minutes ago</span>
        <span>now</span>
      </p>
    </figure>
  );
}
