(** What the program prints of a proved claim: every field, with no default left implicit. Nothing is proved here. *)

From Lip Require Export Statements.Proved Base.Json.

Inductive printed :=
| As_null | As_bool (b : bool) | As_count (n : nat) | As_ratio (q : Q) | As_text (s : string) | As_row (r : row)
| As_list (items : list printed) | As_object (pairs : list (string * printed)).

Local Open Scope string_scope.

Definition print_list {A} (f : A -> printed) (l : list A) : printed := As_list (map f l).
Definition print_option {A} (f : A -> printed) (o : option A) : printed := match o with Some a => f a | None =>
  As_null end.
Definition print_norm (k : norm_kind) : printed := As_text match k with Linf => "inf" | L2 => "2" | L1 => "1" end.

Definition print_box (box : list interval) : printed :=
  if box then As_null else print_list (fun ends => print_list (print_option As_ratio) [fst ends; snd ends]) box.

Section Printing.
  Variable digest : string.

  Definition print_claim (c : claim) : printed := As_object (
    [("upper", As_ratio (upper c)); ("lower", As_ratio (lower c)); ("digest", As_text digest);
     ("norm", print_norm (input_norm c)); ("output_norm", print_norm (output_norm c));
     ("box", print_box (hull c)); ("union", print_list print_box (union c));
       ("varying", print_list As_count (varying c));
     ("weighting", print_list As_row (weighting c)); ("outputs", print_list As_row (outputs c))]
    ++ match around c with
       | Some (centre, radius) => [("ball", As_object [("centre", print_list As_ratio centre);
         ("radius", As_ratio radius)])]
       | None => []
       end)%list.

  Definition print_sample (s : sample) : printed := As_object
    [("point", print_list As_ratio (place s)); ("label", print_option As_count (label s));
     ("class", print_option As_count (its_class s)); ("radius", As_ratio (safe_within s));
     ("upper", print_option As_ratio (lost_within s))].

  Definition print_accuracy (a : accuracy) : printed := As_object
    [("radius", As_ratio (at_radius a)); ("points", As_count (fewest a)); ("at_most", As_count (greatest_count a))].

  Definition print_radii (c : radii) : printed := As_object
    [("digest", As_text digest); ("norm", print_norm (radius_norm c)); ("box", print_box (domain_box c));
     ("valid", print_box (valid_box c)); ("smallest", As_bool (smallest_wins c));
     ("threshold", print_option As_ratio (threshold c)); ("samples", print_list print_sample (samples c));
     ("accuracies", print_list print_accuracy (accuracies c))].

  Definition print_entry (e : slope_entry) : printed := As_object
    [("output", As_count (of_output e)); ("input", As_count (in_input e)); ("units", As_ratio (units e));
     ("least", As_ratio (least_slope e)); ("most", As_ratio (most_slope e));
     ("lower", As_ratio (steepest_lower e)); ("upper", As_ratio (steepest_upper e));
     ("never_falls", As_bool (never_falls e)); ("never_rises", As_bool (never_rises e));
     ("falls", As_bool (does_fall e)); ("rises", As_bool (does_rise e))].

  Definition print_table (t : table) : printed :=
    As_object [("domain", print_claim (table_domain t)); ("entries", print_list print_entry (slope_entries t))].

  Definition print_proved (p : proved) : printed :=
    match p with
    | Lipschitz c => print_claim c
    | AtMost c required => As_object [("claim", print_claim c); ("proved", print_claim required)]
    | Exceeds c required => As_object [("claim", print_claim c); ("refuted", print_claim required)]
    | Radii c => print_radii c
    | Sensitivities constants tables =>
        As_object [("constants", print_list print_claim constants); ("tables", print_list print_table tables)]
    end.
End Printing.
