"""What the words in a header or a cell mean, in the usual European languages.

Text is compared as `words_of` gives it: in lower case, without accents or punctuation.
"""

import re
import unicodedata


class Vocabulary:
    """Patterns set apart by spaces, each for whole words. "_" stands for a space between words."""

    def __init__(self, patterns: str) -> None:
        either = "|".join(patterns.split()).replace("_", " ")
        self._pattern = re.compile(rf"(?<!\S)(?:{either})(?!\S)")

    def found_in(self, *texts: str) -> bool:
        return any(self._pattern.search(words_of(text)) for text in texts)

    def is_all_of(self, text: str) -> bool:
        return self.found_in(text) and not self.removed_from(text)

    def removed_from(self, text: str) -> str:
        return " ".join(self._pattern.sub("", words_of(text)).split())


def words_of(text: str) -> str:
    """ "PeriodEnd_Début (kWh)" gives "period end debut kwh"."""
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})", " ", text[:500])
    plain = unicodedata.normalize("NFKD", text.casefold().translate(_UNACCENTED))
    return " ".join(re.findall(r"[^\W\d_]+|\d+", re.sub("[\u0300-\u036f]", "", plain)))


_UNACCENTED = str.maketrans("øłđæ", "olda")  # these have no decomposition

# Times

_TIME = """date time stamp ts tstp dt dt?tm datum zeit uhrzeit zeitpunkt zeitstempel tijd tijdstip
    heure horodate horodatage fecha hora data ora orario dato tid tidspunkt tidpunkt aika czas
    godzina cas laikas laiks aeg ido idopont day tag dag jour dia giorno"""
_INTERVAL = """interval+[eo]? period[eo]? perioden? zeitraums? ablesezeitraum messzeitraum okresu?
    hour stunde uur slot quarter viertelstunde kwartier tranche creneau jakson?"""
_JOINED = f"(?:{'|'.join(f'{_TIME} {_INTERVAL} read reading mess utc local'.split())}){{0,3}}"

TIME = Vocabulary(f"(?:unix|epoch|utc|m?s|seconds|millis|{'|'.join(_TIME.split())}){{1,5}}")
INTERVAL = Vocabulary(
    rf"""(?:{"|".join(_INTERVAL.split())})\w* \w*stamps? times readings? zeitstempel horodat\w+
    tijdstip\w* pas"""
)
END = Vocabulary(
    rf"""{_JOINED}(?:end|ends|ende|ending|ended|eind|einde|stop|slut|slutt|loppu){_JOINED}
    fin fine final finale finish fim termino hasta until till bis endet eindigt paattymis\w+
    paattyy koniec konca koncow\w+ zakonczeni\w konec konce kraj vege sfarsit pabaiga beigas lopp
    ^he$ τελος ληξη конец кінець край"""
)
START = Vocabulary(
    rf"""{_JOINED}(?:start|starts|starting|started|begin|beginn|beginning|anfang|alku){_JOINED}
    debut inicio inicial inizio iniziale comienzo desde since aanvang alkamis\w+ alkaa poczat\w+
    zacat\w+ pocetak kezdete inceput pradzia sakums algus εναρξη начало початок"""
)
# Words such as "to" mean an end only beside words for time, or last: "Tot datum", "valid_to".
TO = Vocabulary(
    f"{_JOINED}(?:to|tot|til|bis|until){_JOINED} t_m ate al alle au do ig asti iki lidz kuni"
)
FROM = Vocabulary(f"{_JOINED}(?:from|von|van){_JOINED} ab vanaf fra fran de da dal dalle du od tol")
AROUND_TIME = Vocabulary(f"{_TIME} {_INTERVAL} datetime timestamp utc local lokal cest? mes?z")
HOUR = Vocabulary("hours? hr h he hora ora heure stunde uur time timme tunti godzina hodina")
PERIOD = Vocabulary(f"{_INTERVAL} position pos settlement sp quarto hh")
LENGTH = Vocabulary(r"duration length \w*dauer duur duree duracion durata resolu\w+ ^pas$ ^step$")
# Clocks that are not the one on the wall, though the words alone do not give their offset.
FIXED_CLOCK = Vocabulary(
    r"""(?:standard|daylight|summer|winter|market|nem)_time (?:winter|normal|standard)(?:zeit|tijd)
    (?:vinter|normal)tid heure_d_hiver ora_solare horario_de_in[vf]i?erno"""
)
ZONE = Vocabulary(
    r"time_?zone tz zeitzone tijdzone fuseau fuso huso zona_horaria tids?s?[zs]on\w* utc_?offset"
)

# Readings

VALUE = "value|valeur|valore?|wert|messwert|waarde|verdi|värde"  # as a whole name
USE = Vocabulary(
    r"""values? \w*wert waarde valeur valore? verdi vardi varde wartosc hodnota usage use used
    consum\w+ conso\w* \w*verbrauch \w*verbruik forbru[gk] forbrukning kulutus zuzycie spotreba
    energ\w+ volume quantity menge mangde mangd maara"""
)
BESIDE_READINGS = Vocabulary(
    r"""costs? price charges? eur euros? gbp usd chf [dns][eok]k pence cents? \w*kosten \w*preis
    \w*prijs bedrag betrag prix cout montant precio coste importe prezzo costo preco pris hinta cena
    notes? comments? remarks? bemerkung\w* opmerking\w* ersatzwert temp temperatu\w+"""
)
TARIFF = Vocabulary(
    r"""tarif\w* rate [tfp]_[1-6] ht nt hp hc day night peak offpeak shoulder high low normal tag
    nacht hoch\w* nieder\w* dag dal piek normaal laag hoog pleines? creuses? jour nuit punta llano
    valle vazio ponta cheias"""
)
EXPORT = Vocabulary(
    r"""export\w* return\w* feed\w* inje[ck]\w+ terug\w* \w*einspeis\w+ produ[ck]\w+ genera\w+
    erzeug\w+ solar pv vertid\w immess\w+ received out rea[ck]tiv\w* blind\w* gas water"""
)
REGISTER = Vocabulary(
    r"""\w*register\w* cumul\w+ [ka]+c?umul\w+ total\w* totaal gesamt\w* \w*stand(?:en)? counter
    index lectura lettura leitura odometer lifetime meter_read\w* [12]_8_\d \w*stallning lukema"""
)
TOTAL = Vocabulary(r"(?:sub|grand_)?tota+l[es]? sum \w*summe gesamt somme summa yhteensa razem")
UNIT = Vocabulary(r"units? uom \w*einheit eenheid unite unidade? unita enhe[dt] yksikko jedno\w+")

# Flags

STATUS = Vocabulary(
    r"""\w*status\w* state \w*qualit\w+ flags? valid\w* gu?e?ltig\w* geldig\w* kwaliteit kvalitet
    etat statut nature estado calidad stato laatu jakosc stav ok"""
)
VALIDITY = Vocabulary("is valid valide valido validity gue?ltig geldig ok")
INVALID = Vocabulary(
    r"""invalid[eoa]?s? ungue?ltig\w* ongeldig\w* ugyldig ogiltig\w? neplatn\w+ niewazn\w+
    (?:not|non|no|nicht|niet|nao)_(?:valid[eoa]?|gue?ltig|geldig|ok|available|disponibi?le)
    missing fehl\w+ ontbre\w+ manquante? mancante mangler saknas puuttuu brak absente?
    (?:no|keine?|geen|sin|sem|pas_de)_(?:data|daten|gegevens|dat[oa]s|dados|donnees?|value|wert)
    errors? err erreur errore erro erron\w+ fout\w* fault\w* fail\w* bad nok corrupt\w* rejected
    gestoe?rt\w* stoe?rung virhe\w* unavailable implausible unplausibel offline void"""
)
VALID = Vocabulary(
    r"""ok good valid\w* gevalideerd gue?ltig\w* geldig real\w* reel\w* actual measured gemessen\w*
    gemeten uitgelezen wahr\w* estim\w+ stimat\w geschat\w* ersatz\w* geen_verbruik no_consumption
    on off idle"""
)
NEGATION = Vocabulary("no not none kein\\w* ohne geen sans sin sem nessun")
YES = Vocabulary("true yes y 1 x ja j oui si sim wahr")
NO = Vocabulary("false no n 0 nein nee non nao falsch")

# Devices

DEVICE = r"(device|meter|sensor|home|house|household|site|building|station)(id|name|no|number)?"
# With "id" after it, such a word names devices. Any other "id" may be a code, as a tariff's is.
DEVICE_ID = (
    r".*(device|meter|sensor|home|house|household|site|building|station|customer|consumer|client"
    r"|user|account|entity|statistic|lcl|premises?|point|punkt|dwelling|property|location|plant|system"
    r"|installation|node|asset|serial)u?u?id"
)
