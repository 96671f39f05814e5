/** Shows what the server has: it moves when the change has been stored. */
export function Toggle({
  label,
  on = false,
  set,
}: {
  label: string;
  on: boolean | undefined;
  set: (on: boolean) => void;
}) {
  return (
    <button class="toggle" role="switch" aria-checked={on} onClick={() => set(!on)}>
      {label}
    </button>
  );
}
