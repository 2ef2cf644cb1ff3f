(** Whether two pieces of a claim are written alike. Numbers are read in lowest terms. *)

From Lip Require Export Base.Arrays.

Definition same_number (p q : Q) : {p = q} + {p <> q}.
Proof. decide equality; [apply Pos.eq_dec|apply Z.eq_dec]. Defined.

Definition same_row : forall r s : row, {r = s} + {r <> s}.
Proof. apply list_eq_dec. decide equality; [apply same_number|apply Nat.eq_dec]. Defined.

Definition same_rows : forall a b : list row, {a = b} + {a <> b} := list_eq_dec same_row.

Definition same_norm (a b : norm_kind) : {a = b} + {a <> b}.
Proof. decide equality. Defined.

Definition same_ball (a b : option (list Q * Q)) : {a = b} + {a <> b}.
Proof. do 2 decide equality; [apply same_number|apply (list_eq_dec same_number)]. Defined.
