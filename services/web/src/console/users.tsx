import { useState } from "preact/hooks";
import { Field, Form } from "../shared/form.js";
import { Connections, type PageProps } from "./connections.js";

export function Users(props: PageProps) {
  const [id, setId] = useState("");
  return (
    <>
      <section class="card">
        <Form submit="Look up" inline keep action={(field) => setId(field("id"))}>
          <Field label="User id" name="id" placeholder="alice" required />
        </Form>
      </section>
      {id && <Connections key={id} {...props} who={{ kind: "users", id }} />}
    </>
  );
}
