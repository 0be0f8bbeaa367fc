import { needle } from "./shop";

type Props = { name: string };

/** A card. */
export const Card = ({ name }: Props) => (
  <div title="needle">{needle(name)}</div>
);
