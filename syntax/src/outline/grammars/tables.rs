//! The meaning of each grammar's nodes. A row lists kinds of node, separated by spaces.

use super::Meaning::{self, Block, Comment, Decorator, Defines, Docstring, Import, Interpolation, String};

pub type Table = &'static [(&'static str, Meaning)];

pub const C: Table = &[
    ("function_definition", Defines("function", "declarator")),
    ("declaration", Defines("variable", "declarator*")),
    ("field_declaration", Defines("field", "declarator*")),
    ("struct_specifier", Defines("struct", "name")),
    ("union_specifier", Defines("union", "name")),
    ("enum_specifier", Defines("enum", "name")),
    ("enumerator", Defines("variant", "name")),
    ("type_definition", Defines("type", "declarator*")),
    ("preproc_def preproc_function_def", Defines("macro", "name")),
    ("compound_statement", Block),
    ("preproc_include", Import),
    ("comment", Comment),
    ("string_literal", String),
];

pub const CPP: Table = &[
    ("class_specifier", Defines("class", "name")),
    ("namespace_definition", Defines("namespace", "name")),
    ("alias_declaration", Defines("type", "name")),
    ("concept_definition", Defines("concept", "name")),
    ("template_parameter_list", Decorator),
    ("using_declaration", Import),
    ("raw_string_literal", String),
];

pub const CSHARP: Table = &[
    ("namespace_declaration file_scoped_namespace_declaration", Defines("namespace", "name")),
    ("class_declaration record_declaration", Defines("class", "name")),
    ("struct_declaration", Defines("struct", "name")),
    ("interface_declaration", Defines("interface", "name")),
    ("enum_declaration", Defines("enum", "name")),
    ("enum_member_declaration", Defines("variant", "name")),
    ("delegate_declaration", Defines("type", "name")),
    ("method_declaration destructor_declaration", Defines("method", "name")),
    ("operator_declaration", Defines("method", "operator")),
    ("local_function_statement", Defines("function", "name")),
    ("constructor_declaration", Defines("constructor", "name")),
    ("property_declaration event_declaration", Defines("property", "name")),
    ("indexer_declaration", Defines("property", "#this")),
    ("field_declaration event_field_declaration", Defines("field", "#variable_declaration/#variable_declarator*")),
    ("attribute_list", Decorator),
    ("using_directive", Import),
    ("comment documentation_comment", Comment),
    ("string_literal verbatim_string_literal raw_string_literal interpolated_string_expression", String),
    ("interpolation", Interpolation),
];

pub const ECMASCRIPT: Table = &[
    ("function_declaration generator_function_declaration", Defines("function", "name")),
    ("class_declaration", Defines("class", "name")),
    ("method_definition", Defines("method", "name")),
    ("variable_declarator", Defines("variable", "name")),
    ("pair", Defines("method", "key")),
    ("assignment_expression", Defines("function", "left/property|left")),
    ("arrow_function function_expression for_statement for_in_statement if_statement try_statement", Block),
    ("decorator", Decorator),
    ("import_statement export_statement", Import),
    ("comment", Comment),
    ("string template_string regex", String),
    ("template_substitution", Interpolation),
];

pub const GO: Table = &[
    ("function_declaration", Defines("function", "name")),
    ("method_declaration method_elem", Defines("method", "name")),
    ("type_spec type_alias", Defines("type", "name")),
    ("field_declaration", Defines("field", "name*")),
    ("const_spec", Defines("constant", "name*")),
    ("var_spec", Defines("variable", "name*")),
    ("block", Block),
    ("import_declaration", Import),
    ("comment", Comment),
    ("interpreted_string_literal raw_string_literal", String),
];

pub const JAVA: Table = &[
    ("class_declaration record_declaration", Defines("class", "name")),
    ("interface_declaration annotation_type_declaration", Defines("interface", "name")),
    ("enum_declaration", Defines("enum", "name")),
    ("enum_constant", Defines("variant", "name")),
    ("module_declaration", Defines("module", "name")),
    ("method_declaration annotation_type_element_declaration", Defines("method", "name")),
    ("constructor_declaration compact_constructor_declaration", Defines("constructor", "name")),
    ("field_declaration", Defines("field", "declarator*")),
    ("constant_declaration", Defines("constant", "declarator*")),
    ("annotation marker_annotation", Decorator),
    ("import_declaration", Import),
    ("line_comment block_comment", Comment),
    ("string_literal", String),
    ("string_interpolation", Interpolation),
];

pub const JAVASCRIPT: Table = &[("field_definition", Defines("field", "property")), ("jsx_text", String)];

pub const JSON: Table = &[("pair", Defines("key", "key")), ("comment", Comment), ("string", String)];

pub const KOTLIN: Table = &[
    ("class_declaration", Defines("class", "name")),
    ("object_declaration", Defines("object", "name")),
    ("companion_object", Defines("object", "name|#companion")),
    ("enum_entry", Defines("variant", "#identifier")),
    ("type_alias", Defines("type", "type")),
    ("function_declaration", Defines("function", "name")),
    ("secondary_constructor", Defines("constructor", "#constructor")),
    ("property_declaration", Defines("property", "#variable_declaration/#identifier")),
    ("class_parameter", Defines("property", "#identifier")),
    ("block lambda_literal", Block),
    ("annotation", Decorator),
    ("import", Import),
    ("line_comment block_comment", Comment),
    ("string_literal multiline_string_literal", String),
    ("interpolation", Interpolation),
];

pub const PHP: Table = &[
    ("namespace_definition", Defines("namespace", "name")),
    ("class_declaration", Defines("class", "name")),
    ("interface_declaration", Defines("interface", "name")),
    ("trait_declaration", Defines("trait", "name")),
    ("enum_declaration", Defines("enum", "name")),
    ("enum_case", Defines("variant", "name")),
    ("function_definition", Defines("function", "name")),
    ("method_declaration", Defines("method", "name")),
    ("property_declaration", Defines("property", "#property_element*/name")),
    ("const_declaration", Defines("constant", "#const_element*/0")),
    ("attribute_list", Decorator),
    ("namespace_use_declaration include_expression include_once_expression", Import),
    ("require_expression require_once_expression", Import),
    ("comment", Comment),
    ("string_content nowdoc_string text", String),
];

pub const PYTHON: Table = &[
    ("function_definition", Defines("function", "name")),
    ("class_definition", Defines("class", "name")),
    ("assignment", Defines("variable", "left")),
    ("type_alias_statement", Defines("type", "left/0")),
    ("for_statement while_statement with_statement", Block),
    ("decorator", Decorator),
    ("import_statement import_from_statement future_import_statement", Import),
    ("comment", Comment),
    ("expression_statement", Docstring),
    ("string", String),
    ("interpolation", Interpolation),
];

pub const RUBY: Table = &[
    ("module", Defines("module", "name")),
    ("class", Defines("class", "name")),
    ("method singleton_method alias", Defines("method", "name")),
    ("assignment", Defines("constant", "left")),
    ("call", Import),
    ("comment", Comment),
    ("string heredoc_body regex", String),
    ("interpolation", Interpolation),
];

pub const RUST: Table = &[
    ("function_item function_signature_item", Defines("function", "name")),
    ("struct_item", Defines("struct", "name")),
    ("union_item", Defines("union", "name")),
    ("enum_item", Defines("enum", "name")),
    ("enum_variant", Defines("variant", "name")),
    ("field_declaration", Defines("field", "name")),
    ("trait_item", Defines("trait", "name")),
    ("impl_item", Defines("impl", "type")),
    ("mod_item", Defines("module", "name")),
    ("type_item associated_type", Defines("type", "name")),
    ("const_item", Defines("constant", "name")),
    ("static_item", Defines("variable", "name")),
    ("macro_definition", Defines("macro", "name")),
    ("attribute_item", Decorator),
    ("use_declaration extern_crate_declaration", Import),
    ("line_comment block_comment", Comment),
    ("string_literal raw_string_literal", String),
];

pub const SCALA: Table = &[
    ("class_definition", Defines("class", "name")),
    ("object_definition package_object", Defines("object", "name")),
    ("trait_definition", Defines("trait", "name")),
    ("enum_definition", Defines("enum", "name")),
    ("simple_enum_case full_enum_case", Defines("variant", "name")),
    ("type_definition", Defines("type", "name")),
    ("function_definition function_declaration", Defines("function", "name")),
    ("val_definition var_definition", Defines("variable", "pattern/#identifier*|pattern")),
    ("val_declaration var_declaration given_definition", Defines("variable", "name*")),
    ("block indented_block", Block),
    ("annotation", Decorator),
    ("import_declaration export_declaration", Import),
    ("comment block_comment", Comment),
    ("string interpolated_string", String),
    ("interpolation", Interpolation),
];

pub const SQL: Table = &[
    ("create_table", Defines("table", "#object_reference")),
    ("create_view create_materialized_view", Defines("view", "#object_reference")),
    ("create_function", Defines("function", "#object_reference")),
    ("create_type", Defines("type", "#object_reference")),
    ("create_sequence", Defines("sequence", "#object_reference")),
    ("create_trigger", Defines("trigger", "#object_reference")),
    ("create_index", Defines("index", "column")),
    ("create_schema", Defines("schema", "#identifier")),
    ("column_definition", Defines("column", "name")),
    ("comment marginalia", Comment),
    ("literal", String),
];

pub const SWIFT: Table = &[
    ("class_declaration", Defines("class", "name")),
    ("protocol_declaration", Defines("protocol", "name")),
    ("enum_entry", Defines("variant", "name*")),
    ("typealias_declaration associatedtype_declaration", Defines("type", "name")),
    ("function_declaration protocol_function_declaration", Defines("function", "name")),
    ("init_declaration", Defines("constructor", "#init")),
    ("deinit_declaration", Defines("method", "#deinit")),
    ("subscript_declaration", Defines("method", "#subscript")),
    ("property_declaration protocol_property_declaration", Defines("property", "name*/bound_identifier")),
    ("statements", Block),
    ("attribute", Decorator),
    ("import_declaration", Import),
    ("comment multiline_comment", Comment),
    ("line_string_literal multi_line_string_literal raw_string_literal", String),
    ("interpolated_expression", Interpolation),
];

pub const TOML: Table = &[
    ("table table_array_element", Defines("table", "0")),
    ("pair", Defines("key", "0")),
    ("comment", Comment),
    ("string", String),
];

pub const TYPESCRIPT: Table = &[
    ("abstract_class_declaration", Defines("class", "name")),
    ("interface_declaration", Defines("interface", "name")),
    ("enum_declaration", Defines("enum", "name")),
    ("enum_assignment", Defines("variant", "name")),
    ("type_alias_declaration", Defines("type", "name")),
    ("internal_module module", Defines("namespace", "name")),
    ("function_signature", Defines("function", "name")),
    ("method_signature abstract_method_signature", Defines("method", "name")),
    ("public_field_definition", Defines("field", "name")),
    ("property_signature", Defines("property", "name")),
    ("import_alias", Import),
];

pub const YAML: Table = &[
    ("block_mapping_pair flow_pair", Defines("key", "key")),
    ("comment", Comment),
    ("double_quote_scalar single_quote_scalar block_scalar", String),
];
