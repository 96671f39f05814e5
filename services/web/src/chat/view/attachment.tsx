import type { Attachment } from "@longline/client";
import { useEffect, useState } from "preact/hooks";
import { Dialog } from "../../shared/dialog.js";
import { formatBytes } from "../../shared/format.js";
import { Icon } from "../../shared/icon.js";
import type { Chat } from "../model/chat.js";

interface Props {
  chat: Chat;
  attachment: Attachment;
}

/** Not SVG, which is a document. */
const PICTURE = /^image\/(png|jpeg|gif|webp|avif)$/;
const MAX_PICTURE_BYTES = 20_000_000n;

export function AttachmentView(props: Props) {
  const { contentType, size } = props.attachment;
  const [broken, setBroken] = useState(false);
  const isPicture = PICTURE.test(contentType) && size <= MAX_PICTURE_BYTES && !broken;
  return isPicture ? <Picture {...props} onBroken={() => setBroken(true)} /> : <FileCard {...props} />;
}

/** Its box has a fixed size, so that the list does not move when it loads. */
function Picture({ onBroken, ...props }: Props & { onBroken: () => void }) {
  const { chat, attachment } = props;
  const [url, setUrl] = useState<string>();
  const [enlarged, setEnlarged] = useState(false);
  useEffect(() => {
    chat.client.link(attachment.id).then((link) => setUrl(link.url), onBroken);
  }, [attachment.id]);
  const picture = url && <img src={url} alt={attachment.name} onError={onBroken} />;
  return (
    <>
      <button class="picture" aria-label={`Enlarge ${attachment.name}`} onClick={() => setEnlarged(true)}>
        {picture}
      </button>
      {enlarged && (
        <Dialog title="Picture" onClose={() => setEnlarged(false)}>
          {picture}
          <FileCard {...props} />
        </Dialog>
      )}
    </>
  );
}

function FileCard({ chat, attachment: { id, name, size } }: Props) {
  // Links are short-lived, so one is made at the click.
  const download = async () => {
    const { url } = await chat.client.link(id);
    Object.assign(document.createElement("a"), { href: url, download: name }).click();
  };
  return (
    <button class="file" title="Download" onClick={() => chat.attempt(download())}>
      <Icon name="file" />
      <span class="grow">
        <bdi class="clip">{name || "File"}</bdi>
        <span class="muted">{formatBytes(Number(size))}</span>
      </span>
    </button>
  );
}
