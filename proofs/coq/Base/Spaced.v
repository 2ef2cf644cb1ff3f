(** Long arrays of integers, written in one string with a space after each, such as "3 -1 0 ".

    They take the place of a certificate's packed arrays, which are compressed. All are hints, so nothing is proved. *)

From Coq Require Import Ascii.
From Lip Require Export Base.Json.

(** [value] has the digits so far, and [done] the numbers before, from the last to the first. *)
Fixpoint read_spaced (s : list ascii) (sign value : Z) (done : list Z) : result (list Z) :=
  match s with
  | [] => Ok done
  | c :: rest =>
      let d := (Z.of_N (N_of_ascii c) - 48)%Z in
      if (0 <=? d)%Z && (d <=? 9)%Z && (value <? 4294967296)%Z then read_spaced rest sign (10 * value + d) done
      else if Ascii.eqb c " " then read_spaced rest 1 0 ((sign * value)%Z :: done)
      else require Ascii.eqb c "-" else "an array of integers is malformed"; read_spaced rest (-1) 0 done
  end.

Definition spaced (n : nat) (v : json) : result (nat -> Z) :=
  do s <- text v;
  do numbers <- read_spaced (String.list_ascii_of_string s) 1 0 [];
  require (length numbers =? n)%nat else "an array of integers has the wrong length";
  Ok (of_list 0%Z (rev_append numbers [])).
